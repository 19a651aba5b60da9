#include "replay/executor/mpi/communicators.hpp"

#include <algorithm>

#include "model/error.hpp"

namespace lockstep::replay {
namespace {

// MPI wants an address even for an empty list.
const int* address_of(const std::vector<int>& list) {
    static const int nothing = 0;
    return list.empty() ? &nothing : list.data();
}

int size_of(const std::vector<int>& list) { return static_cast<int>(list.size()); }

std::vector<int> with_null_ranks(std::vector<int> neighbors) {
    std::ranges::replace(neighbors, unknown_rank, MPI_PROC_NULL);
    return neighbors;
}

int create_grid(MPI_Comm parent, const PlannedComm& grid, MPI_Comm* made) {
    return MPI_Cart_create(parent, size_of(grid.dims), address_of(grid.dims), address_of(grid.periods), 0, made);
}

int create_adjacent(MPI_Comm parent, const Neighbors* neighbors, MPI_Comm* made) {
    const std::vector<int> sources = neighbors != nullptr ? with_null_ranks(neighbors->sources) : std::vector<int>{};
    const std::vector<int> destinations =
        neighbors != nullptr ? with_null_ranks(neighbors->destinations) : std::vector<int>{};
    // Open MPI's MPI_UNWEIGHTED is a small number, which the compiler takes for an array that is too short.
    int* volatile unweighted = MPI_UNWEIGHTED;
    return MPI_Dist_graph_create_adjacent(parent, size_of(sources), address_of(sources), unweighted,
                                          size_of(destinations), address_of(destinations), unweighted, MPI_INFO_NULL, 0,
                                          made);
}

int create_graph(MPI_Comm parent, const PlannedComm& graph, MPI_Comm* made) {
    std::vector<int> ends;
    std::vector<int> edges;
    for (int32_t member = 0; member < graph.size(); ++member) {
        if (const Neighbors* own = graph.seat(member).neighbors) {
            edges.insert(edges.end(), own->destinations.begin(), own->destinations.end());
        }
        ends.push_back(size_of(edges));
    }
    return MPI_Graph_create(parent, graph.size(), address_of(ends), address_of(edges), 0, made);
}

// The dimensions of a grid that a slice of it keeps: those along which its members differ, and enough of length one.
std::vector<int> kept_dimensions(const PlannedComm& grid, const PlannedComm& slice) {
    std::vector<int> kept(grid.dims.size());
    int32_t step = grid.size();
    size_t next = 0;
    for (size_t axis = 0; axis < kept.size(); ++axis) {
        step /= grid.dims[axis];
        const auto coordinate = [&](int32_t rank) { return grid.member_of(rank) / step % grid.dims[axis]; };
        const bool varies = std::ranges::any_of(
            slice.ranks, [&](int32_t rank) { return coordinate(rank) != coordinate(slice.ranks[0]); });
        const bool thin = grid.dims[axis] == 1 && next < slice.dims.size() && slice.dims[next] == 1 &&
                          slice.periods[next] == grid.periods[axis];
        kept[axis] = varies || thin ? 1 : 0;
        next += kept[axis];
    }
    return kept;
}

// A rank without a record stands in for one that the others' results may name.
uint32_t made_for(const Plan& plan, const Collective& constructor, const Call& call) {
    if (call.made != no_id || call.origin) return call.made;
    for (const Call& other : constructor.calls) {
        if (other.made != no_id && plan.comms[other.made].member_of(call.rank) != unknown_rank) return other.made;
    }
    return no_id;
}

// Between two groups, all ranks of a side pass the same group, also those that it leaves out (MPI-4.1 7.4.2).
std::span<const int32_t> group_to_create(const Plan& plan, Step step, const PlannedComm* own) {
    const Collective& constructor = plan.collectives[step.collective];
    const PlannedComm& parent = plan.comms[constructor.comm];
    if (own != nullptr) return own->group_of(own->member_of(plan.call_of(step).rank));
    if (parent.first_group_size == 0) return {};
    const std::span<const int32_t> side = parent.group_of(static_cast<int32_t>(step.call));
    for (const Call& other : constructor.calls) {
        if (other.made == no_id) continue;
        const PlannedComm& child = plan.comms[other.made];
        return child.group_of(std::ranges::count(side, child.ranks.front()) > 0 ? 0 : child.size() - 1);
    }
    return {};
}

class WorldGroup {
public:
    explicit WorldGroup(std::span<const int32_t> ranks) {
        if (ranks.empty()) return;
        MPI_Group world = MPI_GROUP_NULL;
        MPI_Comm_group(MPI_COMM_WORLD, &world);
        MPI_Group_incl(world, static_cast<int>(ranks.size()), ranks.data(), &handle);
        MPI_Group_free(&world);
    }
    WorldGroup(const WorldGroup&) = delete;
    WorldGroup& operator=(const WorldGroup&) = delete;
    ~WorldGroup() {
        if (handle != MPI_GROUP_EMPTY) MPI_Group_free(&handle);
    }

    MPI_Group handle = MPI_GROUP_EMPTY;
};

}  // namespace

MpiCommunicators::MpiCommunicators(const Plan& plan, int32_t rank)
    : plan_{plan}, rank_{rank}, handles_(plan.comms.size(), MPI_COMM_NULL) {}

MPI_Comm MpiCommunicators::build(const PlannedComm& comm) const {
    const int32_t member = comm.member_of(rank_);
    const Seat seat = comm.seat(std::max(member, 0));
    MPI_Comm group = MPI_COMM_NULL;
    int status = MPI_Comm_split(MPI_COMM_WORLD,
                                member == unknown_rank  ? MPI_UNDEFINED
                                : seat.in_first_group() ? 1
                                                        : 0,
                                member, &group);
    MPI_Comm made = group;
    if (group != MPI_COMM_NULL && (seat.inter() || seat.neighbors != nullptr)) {
        status = seat.inter() ? MPI_Intercomm_create(group, 0, MPI_COMM_WORLD, comm.ranks[seat.first_peer()], 0, &made)
                 : seat.cartesian ? create_grid(group, comm, &made)
                                  : create_adjacent(group, seat.neighbors, &made);
        MPI_Comm_free(&group);
    }
    if (status != MPI_SUCCESS) throw Error{"MPI could not rebuild the communicator " + comm.name};
    if (made != MPI_COMM_NULL) MPI_Comm_set_name(made, comm.name.substr(0, MPI_MAX_OBJECT_NAME - 1).c_str());
    return made;
}

void MpiCommunicators::set_up() {
    for (size_t id = 0; id < handles_.size(); ++id) {
        const PlannedComm& comm = plan_.comms[id];
        if (comm.source == Source::world) handles_[id] = MPI_COMM_WORLD;
        if (comm.source == Source::self) handles_[id] = MPI_COMM_SELF;
        if (comm.source == Source::set_up) handles_[id] = build(comm);
    }
}

MPI_Comm MpiCommunicators::of(Step step) const {
    const Collective& collective = plan_.collectives[step.collective];
    return plan_.is_outsider(collective, step.call) ? MPI_COMM_NULL : handles_[collective.comm];
}

int MpiCommunicators::construct(Step step, MPI_Request* request) {
    const Collective& collective = plan_.collectives[step.collective];
    const Call& call = plan_.call_of(step);
    const Fingerprint& arguments = plan_.arguments[call.passed];
    const PlannedComm& parent = plan_.comms[collective.comm];
    const uint32_t id = made_for(plan_, collective, call);
    const PlannedComm* const child = id != no_id ? &plan_.comms[id] : nullptr;
    MPI_Comm* const made =
        child != nullptr && child->source == Source::constructor ? &handles_[id] : &unused_.emplace_back(MPI_COMM_NULL);
    const int32_t member = child != nullptr ? child->member_of(rank_) : unknown_rank;
    // All ranks describe a topology, also those that it leaves out.
    const auto sibling = std::ranges::find_if(collective.calls, [](const Call& each) { return each.made != no_id; });
    const PlannedComm lone{.ranks = {parent.ranks[0]}, .dims = {1}, .periods = {0}};
    const PlannedComm& shape = child != nullptr                    ? *child
                               : sibling != collective.calls.end() ? plan_.comms[sibling->made]
                                                                   : lone;

    MPI_Comm on = of(step);
    switch (arguments.op) {
        case Op::comm_split:
            return MPI_Comm_split(on, child != nullptr ? static_cast<int>(id) : MPI_UNDEFINED, member, made);
        case Op::comm_split_type: return MPI_Comm_split_type(on, MPI_COMM_TYPE_SHARED, member, MPI_INFO_NULL, made);
        case Op::comm_create: return MPI_Comm_create(on, WorldGroup{group_to_create(plan_, step, child)}.handle, made);
        case Op::comm_create_group:
            return MPI_Comm_create_group(MPI_COMM_WORLD, WorldGroup{parent.ranks}.handle, own_tag, made);
        case Op::cart_create: return create_grid(on, shape, made);
        case Op::cart_sub: return MPI_Cart_sub(on, address_of(kept_dimensions(parent, shape)), made);
        case Op::graph_create: return create_graph(on, shape, made);
        case Op::dist_graph_create_adjacent:
            return create_adjacent(on, child != nullptr ? child->seat(member).neighbors : nullptr, made);
        case Op::intercomm_create:
            return MPI_Intercomm_create(on, 0, MPI_COMM_WORLD, shape.ranks[shape.seat(member).first_peer()], own_tag,
                                        made);
        case Op::intercomm_merge:
            return MPI_Intercomm_merge(
                on, std::ranges::count(parent.group_of(static_cast<int32_t>(step.call)), shape.ranks[0]) == 0 ? 1 : 0,
                made);
        case Op::comm_dup:
        case Op::comm_dup_with_info:
            if (arguments.form == Form::nonblocking) return MPI_Comm_idup(on, made, request);
            return arguments.op == Op::comm_dup ? MPI_Comm_dup(on, made)
                                                : MPI_Comm_dup_with_info(on, MPI_INFO_NULL, made);
        default: throw Error{std::string{info(arguments.op).name} + " cannot be replayed"};
    }
}

int MpiCommunicators::free(Step step) {
    MPI_Comm& handle = handles_[plan_.collectives[step.collective].comm];
    return handle == MPI_COMM_WORLD || handle == MPI_COMM_SELF ? MPI_SUCCESS : MPI_Comm_free(&handle);
}

}  // namespace lockstep::replay
