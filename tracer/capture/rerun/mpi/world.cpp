#include "capture/rerun/mpi/world.hpp"

#include <map>
#include <mutex>
#include <numeric>

namespace lockstep::capture {
namespace {

struct World {
    std::mutex mutex;
    Launch launch;
    std::map<MPI_Comm, CommunicatorPtr> communicators;
    std::map<MPI_Group, std::shared_ptr<const std::vector<int>>> groups;
    MPI_Group real_self = MPI_GROUP_NULL;
};
World& world = *new World;

}  // namespace

void open_world(Launch launch) {
    Communicator all{.members = std::vector<int>(launch.size), .rank = launch.rank};
    std::iota(all.members.begin(), all.members.end(), 0);
    set_communicator(MPI_COMM_WORLD, std::make_shared<Communicator>(std::move(all)));
    set_communicator(MPI_COMM_SELF, std::make_shared<Communicator>(Communicator{.members = {launch.rank}}));
    LOCKSTEP_REAL(Comm_group)(MPI_COMM_SELF, &world.real_self);
    world.groups[MPI_GROUP_EMPTY] = std::make_shared<std::vector<int>>();
    world.launch = std::move(launch);
}

const Launch& launch() { return world.launch; }

CommunicatorPtr communicator_at(MPI_Comm comm) {
    const std::lock_guard lock{world.mutex};
    return world.communicators.at(comm);
}

bool is_known(MPI_Comm comm) {
    const std::lock_guard lock{world.mutex};
    return world.communicators.contains(comm);
}

void set_communicator(MPI_Comm comm, CommunicatorPtr seen_as) {
    const std::lock_guard lock{world.mutex};
    world.communicators.erase(comm);
    if (seen_as) world.communicators.emplace(comm, std::move(seen_as));
}

std::shared_ptr<const std::vector<int>> members_of(MPI_Group group) {
    const std::lock_guard lock{world.mutex};
    return world.groups.at(group);
}

MPI_Group new_group(std::vector<int> world_ranks) {
    static auto* const include = LOCKSTEP_REAL(Group_incl);
    const int only = 0;
    MPI_Group made = MPI_GROUP_NULL;
    // Open MPI counts the references to the empty group too.
    include(world.real_self, world_ranks.empty() ? 0 : 1, &only, &made);
    const std::lock_guard lock{world.mutex};
    world.groups[made] = std::make_shared<std::vector<int>>(std::move(world_ranks));
    return made;
}

void forget(MPI_Group group) {
    const std::lock_guard lock{world.mutex};
    if (group != MPI_GROUP_EMPTY) world.groups.erase(group);
}

}  // namespace lockstep::capture
