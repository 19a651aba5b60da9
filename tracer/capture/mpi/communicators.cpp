#include "capture/mpi/communicators.hpp"

#include <algorithm>
#include <numeric>

#include "capture/mpi/errors.hpp"
#include "capture/mpi/flaws.hpp"
#include "capture/mpi/handles.hpp"
#include "capture/mpi/lasting.hpp"
#include "capture/mpi/probes.hpp"
#include "model/hash.hpp"

namespace lockstep::capture {
namespace {

constexpr uint64_t world_identity = hash_text("MPI_COMM_WORLD");
// Above this size only a communicator's first rank records all members, which keeps a trace linear in the ranks.
constexpr int32_t most_members_listed_by_all = 64;

Lasting<HandleMap<MpiCommPtr>> lasting_known_communicators;
auto& known_communicators = lasting_known_communicators.value;
MPI_Group world_group{};
std::atomic<bool> mpi_is_up = false;
int attribute_key = MPI_KEYVAL_INVALID;

int forget_communicator(MPI_Comm handle, int /*key*/, void* /*value*/, void* /*extra*/) {
    // Calls from the program's own delete callbacks may follow on these.
    if (handle != MPI_COMM_WORLD && handle != MPI_COMM_SELF) known_communicators.erase(handle);
    return MPI_SUCCESS;
}

std::vector<int32_t> world_ranks_of(MPI_Group group) {
    int size = 0;
    PMPI_Group_size(group, &size);
    std::vector<int32_t> ranks(size);
    std::iota(ranks.begin(), ranks.end(), 0);
    if (group == world_group || size == 0) return ranks;
    std::vector<int32_t> world_ranks(size);
    PMPI_Group_translate_ranks(group, size, ranks.data(), world_group, world_ranks.data());
    std::ranges::replace(world_ranks, MPI_UNDEFINED, unknown_rank);
    return world_ranks;
}

std::shared_ptr<const Members> members_of(MPI_Comm handle) {
    int two_groups = 0;
    if (PMPI_Comm_test_inter(handle, &two_groups) != MPI_SUCCESS) return nullptr;
    MPI_Group local = MPI_GROUP_NULL;
    MPI_Group remote = MPI_GROUP_NULL;
    PMPI_Comm_group(handle, &local);
    if (two_groups != 0) PMPI_Comm_remote_group(handle, &remote);
    std::shared_ptr<const Members> members = capture::members_of(local, remote);
    PMPI_Group_free(&local);
    if (two_groups != 0) PMPI_Group_free(&remote);
    return members;
}

void read_cartesian(MPI_Comm handle, MpiComm& comm, Neighbors& neighbors) {
    int axes = 0;
    PMPI_Cartdim_get(handle, &axes);
    if (axes == 0) return;
    comm.cartesian_dims.resize(axes);
    std::vector<int> periods(axes);
    std::vector<int> coordinates(axes);
    PMPI_Cart_get(handle, axes, comm.cartesian_dims.data(), periods.data(), coordinates.data());
    comm.cartesian_periods.assign(periods.begin(), periods.end());
    neighbors.sources.resize(2 * static_cast<size_t>(axes), unknown_rank);
    // MPICH makes a communicator even of extents that describe no grid.
    if (!flaw_of_grid(axes, comm.cartesian_dims.data(), comm.members->size()).empty()) {
        comm.cartesian_dims.clear();
        comm.cartesian_periods.clear();
        axes = 0;
    }
    for (int axis = 0; axis < axes; ++axis) {
        PMPI_Cart_shift(handle, axis, 1, &neighbors.sources[2 * axis], &neighbors.sources[2 * axis + 1]);
    }
    neighbors.destinations = neighbors.sources;
}

void read_topology(MPI_Comm handle, MpiComm& comm) {
    int topology = MPI_UNDEFINED;
    if (!comm.members->two_groups()) PMPI_Topo_test(handle, &topology);
    if (topology == MPI_UNDEFINED) return;
    Neighbors neighbors;
    int in = 0;
    int out = 0;
    if (topology == MPI_CART) {
        read_cartesian(handle, comm, neighbors);
    } else if (topology == MPI_GRAPH) {
        PMPI_Graph_neighbors_count(handle, comm.members->member, &in);
        neighbors.sources.resize(std::max(in, 0));
        if (in > 0) PMPI_Graph_neighbors(handle, comm.members->member, in, neighbors.sources.data());
        neighbors.destinations = neighbors.sources;
    } else {
        int weighted = 0;
        PMPI_Dist_graph_neighbors_count(handle, &in, &out, &weighted);
        // One spare place each, because MPICH refuses null arrays.
        std::vector<int> sources(in + 1);
        std::vector<int> destinations(out + 1);
        std::vector<int> weights(std::max(in, out) + 1);
        PMPI_Dist_graph_neighbors(handle, in, sources.data(), weights.data(), out, destinations.data(), weights.data());
        neighbors.sources.assign(sources.begin(), sources.end() - 1);
        neighbors.destinations.assign(destinations.begin(), destinations.end() - 1);
    }
    // Besides MPI_PROC_NULL, that is whatever invalid rank the library has let through.
    const auto is_no_member = [&](int32_t rank) { return rank < 0 || rank >= comm.members->size(); };
    std::ranges::replace_if(neighbors.sources, is_no_member, unknown_rank);
    std::ranges::replace_if(neighbors.destinations, is_no_member, unknown_rank);
    comm.neighbors = std::make_shared<const Neighbors>(std::move(neighbors));
}

CommKind kind_of(const Members& members) { return members.two_groups() ? CommKind::inter : CommKind::intra; }

bool has_strangers(const Members& members) { return std::ranges::count(members.world_ranks, unknown_rank) > 0; }

MpiCommPtr open(MpiComm comm, CommKind kind, const Birth& birth, std::string name = {}) {
    const Members& members = *comm.members;
    if (has_strangers(members)) {
        comm.matchable = false;
        host->gap({GapKind::untraced,
                   "A communicator reaches processes of another launch, through spawn, connect or accept. Calls on it "
                   "are recorded, but neither compared nor guarded."});
    }
    const bool lists_members = members.member == 0 || members.size() <= most_members_listed_by_all;
    comm.comm_end = host->open_comm_end({
        .identity = comm.identity,
        .kind = kind,
        .name = std::move(name),
        .member = members.member,
        .size = members.size(),
        .first_group_size = members.first_group_size,
        .world_ranks = lists_members ? members.world_ranks : std::vector<int32_t>{},
        .parent = birth.parent != nullptr ? birth.parent->comm_end : nullptr,
        .parent_seq = birth.parent_seq,
        .made_by = birth.invocation != nullptr ? birth.invocation->caller() : Caller{},
        .matchable = comm.matchable,
        .neighbors = comm.neighbors,
        .cartesian_dims = comm.cartesian_dims,
        .cartesian_periods = comm.cartesian_periods,
        .constructor = birth.invocation != nullptr ? birth.invocation->hook->op : Op::unknown,
    });
    return std::make_shared<MpiComm>(std::move(comm));
}

uint64_t nth_use(uint64_t key) {
    static std::mutex mutex;
    static auto& uses = *new std::unordered_map<uint64_t, uint64_t>;
    const std::lock_guard lock{mutex};
    return hash_of(key, uses[key]++);
}

// A handle whose constructor went past the hooks.
MpiCommPtr adopt(MPI_Comm handle) {
    if (!may_be_handle(HandleKind::communicator, to_word(handle))) return nullptr;
    const ErrorsReturn tolerant;
    MpiComm comm{.members = members_of(handle)};
    if (!comm.members) return nullptr;
    const CommKind kind = kind_of(*comm.members);
    if (handle == MPI_COMM_SELF) {
        comm.identity = hash_of(hash_text("MPI_COMM_SELF"), comm.members->world_ranks[0]);
        return open(std::move(comm), kind, {}, "MPI_COMM_SELF");
    }
    comm.identity = nth_use(hash_of(hash_text("adopted"), comm.members->identity()));
    comm.matchable = false;
    read_topology(handle, comm);
    if (!has_strangers(*comm.members)) {
        host->gap({GapKind::untraced,
                   "A communicator was made by a call that Lockstep did not see, such as one through PMPI. Calls on it "
                   "are recorded, but neither compared nor guarded."});
    }
    return open(std::move(comm), kind, {});
}

}  // namespace

int32_t Members::world_rank_of_peer(int32_t peer) const {
    if (peer < 0 || peer >= peers()) return unknown_rank;
    return world_ranks[in_second_group() ? peer : first_group_size + peer];
}

uint64_t Members::identity() const {
    uint64_t state = first_group_size;
    for (const int32_t rank : world_ranks) state = hash_of(state, rank);
    return state;
}

void set_world_group(MPI_Group world) {
    world_group = world;
    PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, forget_communicator, &attribute_key, nullptr);
    mpi_is_up = true;
}

void register_predefined_communicators() {
    MpiComm world{.identity = world_identity, .members = capture::members_of(world_group, MPI_GROUP_NULL)};
    bind_handle(MPI_COMM_WORLD, open(std::move(world), CommKind::intra, {}, "MPI_COMM_WORLD"));
}

void forget_communicators() {
    mpi_is_up = false;
    ++handle_epoch;
}

MpiCommPtr find_communicator(MPI_Comm handle) {
    if (!mpi_is_up || handle == MPI_COMM_NULL) return nullptr;
    if (MpiCommPtr known = known_communicators.find(handle)) return known;
    static std::recursive_mutex adoption;
    const std::lock_guard lock{adoption};
    if (MpiCommPtr known = known_communicators.find(handle)) return known;
    MpiCommPtr adopted = adopt(handle);
    if (adopted) bind_handle(handle, adopted);
    return adopted;
}

bool communicators_can_be_found() { return mpi_is_up; }

void bind_handle(MPI_Comm handle, const MpiCommPtr& comm) {
    comm->handle = handle;
    if (handle != MPI_COMM_WORLD && handle != MPI_COMM_SELF) PMPI_Comm_set_attr(handle, attribute_key, nullptr);
    known_communicators.insert(handle, comm);
}

bool may_be_group(MPI_Group group) {
    return group == MPI_GROUP_NULL || may_be_handle(HandleKind::group, to_word(group));
}

std::shared_ptr<const Members> members_of(MPI_Group local, MPI_Group remote) {
    const ErrorsReturn tolerant;
    int rank = MPI_UNDEFINED;
    if (!mpi_is_up || local == MPI_GROUP_NULL) return nullptr;
    if (!may_be_group(local) || !may_be_group(remote)) return nullptr;
    if (PMPI_Group_rank(local, &rank) != MPI_SUCCESS || rank == MPI_UNDEFINED) return nullptr;
    Members members{.world_ranks = world_ranks_of(local), .member = rank};
    std::vector<int32_t> others = remote == MPI_GROUP_NULL ? std::vector<int32_t>{} : world_ranks_of(remote);
    if (!others.empty()) {
        // The group with the lower leader comes first, on both sides.
        if (others[0] != unknown_rank && others[0] < members.world_ranks[0]) {
            members.member += static_cast<int32_t>(others.size());
            std::swap(members.world_ranks, others);
        }
        members.first_group_size = members.size();
        members.world_ranks.insert(members.world_ranks.end(), others.begin(), others.end());
    }
    return std::make_shared<const Members>(std::move(members));
}

MpiCommPtr open_child(MPI_Comm made, const Birth& birth) {
    MpiComm comm{.matchable = birth.parent->matchable, .members = members_of(made)};
    if (!comm.members) return nullptr;
    comm.identity = hash_of(birth.parent->identity, birth.parent_seq, comm.members->world_ranks[0]);
    read_topology(made, comm);
    const CommKind kind = kind_of(*comm.members);
    return open(std::move(comm), kind, birth);
}

MpiCommPtr open_copy(CommKind kind, const Birth& birth) {
    const MpiComm& parent = *birth.parent;
    MpiComm comm{.identity = hash_of(parent.identity, birth.parent_seq, parent.members->world_ranks[0]),
                 .matchable = parent.matchable,
                 .members = parent.members};
    if (kind != CommKind::file && kind != CommKind::window) {
        comm.neighbors = parent.neighbors;
        comm.cartesian_dims = parent.cartesian_dims;
        comm.cartesian_periods = parent.cartesian_periods;
    }
    return open(std::move(comm), kind == CommKind::intra ? kind_of(*parent.members) : kind, birth);
}

MpiCommPtr open_by_members(std::shared_ptr<const Members> members, uint64_t tag, const Birth& birth) {
    const CommKind kind = kind_of(*members);
    const uint64_t identity = nth_use(hash_of(members->identity(), tag));
    return open({.identity = identity, .members = std::move(members)}, kind, birth);
}

MpiCommPtr open_intercommunicator(MPI_Comm made, const Birth& birth) {
    std::shared_ptr<const Members> members = members_of(made);
    // The tag counts only at the leaders.
    return members ? open_by_members(std::move(members), 0, birth) : nullptr;
}

}  // namespace lockstep::capture
