#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "rules/meeting.hpp"

// A call's geometry: each rank's role, how many blocks its buffers have, and who sends to whom. The hooks, the checks
// and the replay all go by this. `significant_sides` says which buffers a role has.
namespace lockstep {

enum class Side : uint8_t { send, recv };

[[nodiscard]] inline const std::optional<Buffer>& buffer_of(const Fingerprint& call, Side side) {
    return side == Side::send ? call.send : call.recv;
}
[[nodiscard]] inline std::optional<Buffer>& buffer_of(Fingerprint& call, Side side) {
    return side == Side::send ? call.send : call.recv;
}

// The rank's number within its own group.
[[nodiscard]] inline int32_t local_rank(const Seat& seat) {
    return seat.in_first_group() ? seat.member : seat.member - seat.first_group_size;
}

[[nodiscard]] inline Role role_of(const Fingerprint& call, const Seat& seat) {
    if (!info(call.op).rooted()) return Role::peer;
    if (!seat.inter()) return call.root == seat.member ? Role::root : Role::peer;
    if (call.root == root_is_here) return Role::intercomm_root;
    return call.root == root_is_groupmate ? Role::bystander : Role::peer;
}

// The buffer that MPI_IN_PLACE is passed for.
[[nodiscard]] constexpr Side in_place_side(Op op) { return info(op).flow == Flow::scatter ? Side::recv : Side::send; }

// Whether the buffer has a block for each peer. Any other is a single block.
[[nodiscard]] constexpr bool per_peer(Op op, Side side) {
    switch (info(op).flow) {
        case Flow::alltoall:
        case Flow::neighbor_alltoall: return true;
        case Flow::scatter:
        case Flow::reduce_scatter: return side == Side::send;
        case Flow::gather:
        case Flow::allgather:
        case Flow::neighbor_allgather: return side == Side::recv;
        case Flow::none:
        case Flow::broadcast:
        case Flow::reduce:
        case Flow::allreduce:
        case Flow::scan: break;
    }
    return false;
}

// Whether each of the buffer's blocks has its own count.
[[nodiscard]] constexpr bool has_count_vector(Op op, Side side) {
    return per_peer(op, side) && info(op).blocks != Blocks::equal;
}

// Whether blocks lie end to end even with a count vector, which then comes without displacements.
[[nodiscard]] constexpr bool blocks_adjoin(Op op) { return info(op).flow == Flow::reduce_scatter; }

// The destinations or the sources of a neighbour call. Null for other calls, and without a topology.
[[nodiscard]] inline const std::vector<int32_t>* neighbors_of(Op op, Side side, const Seat& seat) {
    if (!info(op).between_neighbors() || seat.neighbors == nullptr) return nullptr;
    return side == Side::send ? &seat.neighbors->destinations : &seat.neighbors->sources;
}

[[nodiscard]] inline int32_t block_count(Op op, Side side, const Seat& seat) {
    if (!per_peer(op, side)) return 1;
    if (info(op).between_neighbors()) {
        const std::vector<int32_t>* const neighbors = neighbors_of(op, side, seat);
        return neighbors != nullptr ? static_cast<int32_t>(neighbors->size()) : 0;
    }
    // Between two groups, Reduce_scatter has a block for each member of the rank's own (MPI-4.1 6.10).
    return info(op).flow == Flow::reduce_scatter && seat.inter() ? seat.size - seat.peers() : seat.peers();
}

// The adjacent members that a rank sends to, or receives from, in any call but a neighbour call.
struct Partners {
    int32_t first = 0;  // unknown_rank for a root that is no member
    int32_t count = 0;
};
[[nodiscard]] Partners partners_of(const Fingerprint& call, Side side, const Seat& seat);

// What a rank sends to one neighbour, or receives from it. Both ends give an edge the same channel.
struct NeighborEdge {
    int32_t block = 0;
    int32_t peer = 0;
    int32_t channel = 0;  // tells apart several edges between two ranks
};
// By ascending block, and without those of MPI_PROC_NULL.
[[nodiscard]] std::vector<NeighborEdge> edges_of(Op op, Side side, const Seat& seat);

// A block of some member's input.
struct Sender {
    int32_t member = unknown_rank;  // unknown if nothing arrives
    int32_t block = 0;
};
// What fills a block of a rank's result; nothing in a reduction. A neighbour call needs all members' neighbours.
[[nodiscard]] Sender sender_of(const Fingerprint& call, const Seat& seat, int32_t block,
                               std::span<const Neighbors> neighbors_by_member);

}  // namespace lockstep
