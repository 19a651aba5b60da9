#include "replay/planner/communicators.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "model/error.hpp"

namespace lockstep::replay {
namespace {

constexpr int64_t most_ranks = 1 << 22;

// For each dimension, the neighbour below and then the one above (MPI-4.1 8.6).
Neighbors cartesian_neighbors(const PlannedComm& comm, int32_t member) {
    std::vector<int32_t> around;
    int32_t step = comm.size();
    for (size_t axis = 0; axis < comm.dims.size(); ++axis) {
        const int32_t length = comm.dims[axis];
        step /= length;
        const int32_t here = member / step % length;
        for (const int32_t there : {here - 1, here + 1}) {
            const bool exists = comm.periods[axis] != 0 || (there >= 0 && there < length);
            around.push_back(exists ? member + ((there + length) % length - here) * step : unknown_rank);
        }
    }
    return {around, around};
}

void copy_grid(const Comm& comm, PlannedComm& copy) {
    int64_t places = 1;
    for (const int32_t length : comm.cartesian_dims) places = std::clamp<int64_t>(places * length, 0, most_ranks + 1);
    if (places != comm.size()) throw Error{fmt::format("the grid of {} does not fit its size", comm.name)};
    copy.dims = comm.cartesian_dims;
    copy.periods.assign(comm.cartesian_periods.begin(), comm.cartesian_periods.end());
    copy.periods.resize(copy.dims.size());
    for (int32_t member = 0; member < comm.size(); ++member) {
        copy.neighbors.push_back(cartesian_neighbors(copy, member));
    }
}

// The edges of a member without a record are worked out from its neighbours' lists.
void copy_graph(const Comm& comm, PlannedComm& copy) {
    copy.neighbors.resize(comm.members.size());
    for (int32_t member = 0; member < comm.size(); ++member) {
        const Neighbors* const edges = comm.members[member].neighbors.get();
        if (edges == nullptr) continue;
        copy.neighbors[member] = *edges;
        for (const bool incoming : {true, false}) {
            for (const int32_t other : incoming ? edges->sources : edges->destinations) {
                if (other < unknown_rank || other >= comm.size()) {
                    throw Error{fmt::format("{} has a neighbour that is not one of its ranks", comm.name)};
                }
                if (other == unknown_rank || comm.members[other].neighbors) continue;
                (incoming ? copy.neighbors[other].destinations : copy.neighbors[other].sources).push_back(member);
            }
        }
    }
}

}  // namespace

Communicators::Communicators(const Trace& trace, int32_t world, Draft& draft) : trace_{trace}, draft_{draft} {
    int64_t size = 1;
    for (const Process& process : trace.processes) {
        if (process.world == world) size = std::max({size, int64_t{process.world_size}, int64_t{process.rank} + 1});
    }
    for (CommId id = 0; id < trace.comms.size(); ++id) {
        const Comm& comm = trace.comms[id];
        if (comm.world != world || !comm.matchable) continue;
        children_.emplace(std::pair{comm.parent, comm.parent_seq}, id);
        for (const Member& member : comm.members) size = std::max(size, int64_t{member.world_rank} + 1);
    }
    if (size > most_ranks) {
        throw Error{fmt::format("the trace claims {} ranks, which is more than can be replayed", size)};
    }
    draft.plan.world_ranks.resize(size);
    std::iota(draft.plan.world_ranks.begin(), draft.plan.world_ranks.end(), 0);
    ranks_without_record_ = draft.plan.world_ranks;
    for (const Process& process : trace.processes) {
        if (process.world == world && process.rank >= 0) ranks_without_record_[process.rank] = unknown_rank;
    }
    std::erase(ranks_without_record_, unknown_rank);
}

// One process may own several ranks of an NCCL communicator, and a member that left no record has no world rank.
void Communicators::place_members(const Comm& comm, PlannedComm& copy) {
    std::unordered_map<int32_t, int32_t> seen;
    for (const Member& member : comm.members) seen[member.world_rank] = 0;
    auto spare = ranks_without_record_.begin();
    for (const Member& member : comm.members) {
        int32_t rank = std::max(member.world_rank, unknown_rank);
        while (rank == unknown_rank && spare != ranks_without_record_.end()) {
            if (!seen.contains(*spare)) rank = *spare;
            ++spare;
        }
        if (const int32_t repeat = seen[rank]++; repeat > 0 || rank == unknown_rank) {
            const auto [entry, is_new] = added_ranks_.try_emplace({rank, repeat}, draft_.plan.ranks());
            if (is_new) draft_.plan.world_ranks.push_back(rank == unknown_rank ? entry->second : rank);
            rank = entry->second;
        }
        copy.ranks.push_back(rank);
    }
}

uint32_t Communicators::copy_of(CommId id) {
    if (trace_.comms[id].kind == CommKind::persistent_request && trace_.comms[id].parent != no_id) {
        id = trace_.comms[id].parent;
    }
    const auto [entry, is_new] = copies_.try_emplace(id, draft_.plan.comms.size());
    if (!is_new) return entry->second;

    const Comm& comm = trace_.comms[id];
    PlannedComm copy{.name = comm.name, .first_group_size = comm.first_group_size};
    place_members(comm, copy);
    if (!comm.cartesian_dims.empty()) {
        copy_grid(comm, copy);
    } else if (std::ranges::any_of(comm.members, [](const Member& member) { return member.neighbors != nullptr; })) {
        copy_graph(comm, copy);
    }
    if (comm.parent == no_id && copy.neighbors.empty() && copy.first_group_size == 0) {
        if (comm.size() == 1 && comm.name.starts_with("MPI_COMM_SELF")) {
            copy.source = Source::self;
        } else if (!has_world_ && comm.size() == draft_.plan.ranks()) {
            copy.source = Source::world;
            has_world_ = true;
        }
    }
    draft_.plan.comms.push_back(std::move(copy));
    return entry->second;
}

uint32_t Communicators::made_by(CallRef constructor) {
    const CommId on = trace_.context(constructor).comm;
    const Op op = trace_.fingerprint(constructor).op;
    if (op == Op::comm_create_group || op == Op::comm_create_from_group) return copy_of(on);
    const auto [first, last] = children_.equal_range({on, trace_.seq(constructor)});
    for (auto child = first; child != last; ++child) {
        const std::vector<Member>& members = trace_.comms[child->second].members;
        if (std::ranges::find(members, constructor.process, &Member::process) != members.end()) {
            return copy_of(child->second);
        }
    }
    return no_id;
}

uint32_t Communicators::null_communicator(int32_t rank, std::string name) {
    draft_.plan.comms.push_back({.name = std::move(name), .source = Source::unused, .ranks = {rank}});
    return static_cast<uint32_t>(draft_.plan.comms.size() - 1);
}

}  // namespace lockstep::replay
