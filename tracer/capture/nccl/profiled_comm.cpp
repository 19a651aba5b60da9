#include "capture/nccl/profiled_comm.hpp"

#include <algorithm>
#include <chrono>
#include <map>
#include <thread>
#include <vector>

#include "capture/front/thread_numbers.hpp"
#include "capture/nccl/per_process.hpp"
#include "interface/launchers.hpp"
#include "model/hash.hpp"

namespace lockstep::nccl {
namespace {

// The members of a communicator leave NCCL's set-up together.
constexpr std::chrono::milliseconds time_for_other_members{500};

struct Registry {
    std::mutex mutex;
    std::map<Id, std::shared_ptr<ProfiledComm>> comms;  // oldest first
};

std::vector<std::shared_ptr<ProfiledComm>> all_comms() {
    Registry& registry = per_process<Registry>();
    std::vector<std::shared_ptr<ProfiledComm>> comms;
    const std::lock_guard lock{registry.mutex};
    comms.reserve(registry.comms.size());
    for (const auto& [id, comm] : registry.comms) comms.push_back(comm);
    return comms;
}

// Without a launcher, a process that drives 4 of a communicator's 8 GPUs is one of 2.
void join_as_member_of(const ProfiledComm::Facts& facts) {
    if (recorder().world_rank() != unknown_rank) return join_as(0, 1, nullptr);
    int held = 0;
    int first = facts.rank;
    for (const auto& comm : all_comms()) {
        if (comm->facts.hash != facts.hash) continue;
        ++held;
        first = std::min(first, comm->facts.rank);
    }
    if (held == 0 || facts.size % held != 0 || first % held != 0) held = 1;
    join_as(first / held, facts.size / held, nullptr);
}

}  // namespace

Id ProfiledComm::open(Facts facts) {
    const auto comm = std::make_shared<ProfiledComm>(new_id(), std::move(facts), claim_hooked_creation());
    {
        Registry& registry = per_process<Registry>();
        const std::lock_guard lock{registry.mutex};
        registry.comms[comm->id] = comm;
    }
    if (comm->is_hooked || comm->facts.size < 2) return comm->id;
    // A rank that never makes a call must be on record too.
    if (recorder().world_rank() != unknown_rank || launcher_rank_and_size()) {
        join_and_open_all();
    } else {
        capture::start_unnumbered_threads([] {
            std::thread{[] {
                std::this_thread::sleep_for(time_for_other_members);
                attempt(join_and_open_all);
            }}.detach();
        });
    }
    return comm->id;
}

void ProfiledComm::join_and_open_all() {
    for (const auto& comm : all_comms()) {
        if (comm->is_hooked || comm->facts.size < 2) continue;
        const std::lock_guard lock{comm->mutex_};
        comm->opened(comm->calls_);
    }
}

std::shared_ptr<ProfiledComm> ProfiledComm::find(Id id) {
    Registry& registry = per_process<Registry>();
    const std::lock_guard lock{registry.mutex};
    const auto found = registry.comms.find(id);
    return found != registry.comms.end() ? found->second : nullptr;
}

void ProfiledComm::close(Id id) {
    join_and_open_all();
    progress().close(id);
    Registry& registry = per_process<Registry>();
    const std::lock_guard lock{registry.mutex};
    registry.comms.erase(id);
}

NcclComm& ProfiledComm::opened(NcclComm& order) {
    if (order.comm_end) return order;
    join_as_member_of(facts);
    const bool for_replays = &order == &replays_;
    order.identity = hash_of(CommKind::nccl, facts.hash, for_replays);
    order.rank = facts.rank;
    order.size = facts.size;
    order.comm_end = recorder().open_comm_end({.identity = order.identity,
                                               .kind = CommKind::nccl,
                                               .name = facts.name,
                                               .member = facts.rank,
                                               .size = facts.size,
                                               .description = for_replays ? "CUDA graphs" : ""});
    return order;
}

capture::Call ProfiledComm::enter(const Arguments& given, const void* caller) {
    const std::lock_guard lock{mutex_};
    return nccl::enter(opened(calls_), given, caller);
}

// NCCL does not say when a graph is gone, so a call that is captured again takes no more room.
Id ProfiledComm::capture(const Arguments& given, const void* caller) {
    const std::lock_guard lock{mutex_};
    capture::PreparedPtr prepared = prepare(opened(replays_), given, caller);
    if (!prepared) return 0;
    Id& captured = captured_ids_[prepared.get()];
    if (captured == 0) captured_[captured = new_id()] = std::move(prepared);
    return captured;
}

capture::Call ProfiledComm::enter_replay(Id captured) {
    const std::lock_guard lock{mutex_};
    const auto found = captured_.find(captured);
    return found != captured_.end() ? recorder().enter(*found->second) : capture::Call{};
}

int32_t ProfiledComm::world_rank_of(int peer) const {
    const bool is_the_world = facts.rank == recorder().world_rank() && facts.size == capture::recorder().world_size();
    return is_the_world ? peer : unknown_rank;
}

}  // namespace lockstep::nccl
