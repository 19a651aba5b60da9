#include "rules/geometry.hpp"

#include <algorithm>
#include <map>

namespace lockstep {
namespace {

// On a Cartesian grid, what is sent downwards arrives from above, even where both neighbours are one rank. In a graph,
// the edges between two ranks match in order (MPI-4.1 8.6).
int32_t opposite_direction(int32_t block) { return block ^ 1; }

Sender neighbor_sender(const Seat& seat, int32_t block, std::span<const Neighbors> neighbors_by_member) {
    const std::vector<int32_t>& sources = seat.neighbors->sources;
    const int32_t source = sources[block];
    if (source == unknown_rank) return {};
    if (seat.cartesian) return {source, opposite_direction(block)};
    auto earlier_edges = std::count(sources.begin(), sources.begin() + block, source);
    const std::vector<int32_t>& destinations = neighbors_by_member[source].destinations;
    for (size_t edge = 0; edge < destinations.size(); ++edge) {
        if (destinations[edge] == seat.member && earlier_edges-- == 0) return {source, static_cast<int32_t>(edge)};
    }
    return {};
}

}  // namespace

Partners partners_of(const Fingerprint& call, Side side, const Seat& seat) {
    const CollectiveInfo& op = info(call.op);
    if (op.flow == Flow::none) return {};
    if (!op.rooted()) return {seat.first_peer(), seat.peers()};
    const int32_t root = seat.root_member(call.root);
    const bool is_root = root == seat.member;
    const Side roots_side = op.flow == Flow::broadcast || op.flow == Flow::scatter ? Side::send : Side::recv;
    if (side == roots_side) return {seat.first_peer(), is_root ? seat.peers() : 0};
    // A root is its own partner too, except between two groups.
    const bool talks_to_root = root != unknown_rank && !(is_root && seat.inter());
    return {root, talks_to_root ? 1 : 0};
}

std::vector<NeighborEdge> edges_of(Op op, Side side, const Seat& seat) {
    std::vector<NeighborEdge> edges;
    const std::vector<int32_t>* const neighbors = neighbors_of(op, side, seat);
    if (neighbors == nullptr) return edges;
    std::map<int32_t, int32_t> earlier_edges;
    for (int32_t block = 0; block < std::ssize(*neighbors); ++block) {
        const int32_t peer = (*neighbors)[block];
        if (peer < 0 || peer >= seat.size) continue;
        const int32_t receivers_block = side == Side::send ? opposite_direction(block) : block;
        edges.push_back({block, peer, seat.cartesian ? receivers_block : earlier_edges[peer]++});
    }
    return edges;
}

Sender sender_of(const Fingerprint& call, const Seat& seat, int32_t block,
                 std::span<const Neighbors> neighbors_by_member) {
    const CollectiveInfo& op = info(call.op);
    if (op.flow == Flow::none || op.reduces()) return {};
    Sender sender;
    if (op.between_neighbors()) {
        sender = neighbor_sender(seat, block, neighbors_by_member);
    } else {
        const int32_t first = partners_of(call, Side::recv, seat).first;
        sender = {per_peer(call.op, Side::recv) ? first + block : first, local_rank(seat)};
    }
    if (!per_peer(call.op, Side::send)) sender.block = 0;
    return sender;
}

}  // namespace lockstep
