#include "rules/transfers.hpp"

#include <algorithm>

#include "model/hash.hpp"
#include "rules/geometry.hpp"

namespace lockstep {
namespace {

std::optional<Signature> amount_of(const PeerBlock& block) {
    if (block.count == 0) return Signature{};
    if (block.count < 0 || !block.type) return std::nullopt;
    return block.type->signature.times(block.count);
}

// The buffer that tells how much a rank sends, or receives. Null if there is none.
const Buffer* telling_buffer(const Fingerprint& call, Side side) {
    const CollectiveInfo& op = info(call.op);
    if (op.flow == Flow::broadcast) return call.primary();
    // In these reductions, a rank takes from each peer what its own input has.
    if (op.reduces() && !op.rooted()) side = Side::send;
    if (const std::optional<Buffer>& own = buffer_of(call, side)) return &*own;
    return call.in_place && !op.between_neighbors() ? call.primary() : nullptr;
}

std::vector<Transfer> with_neighbors(const Buffer& buffer, const std::vector<NeighborEdge>& edges) {
    std::vector<Transfer> list;
    for (const NeighborEdge& edge : edges) {
        if (const auto amount = amount_of(buffer.block_for(edge.block))) {
            list.push_back({edge.peer, 1, edge.channel, edge.block, *amount, &buffer});
        }
    }
    std::ranges::stable_sort(list, {}, &Transfer::first_peer);
    return list;
}

std::vector<Transfer> by_count_vector(const Buffer& buffer, Partners partners) {
    std::vector<Transfer> list;
    for (const BlockRun& run : buffer.blocks->runs()) {
        const int32_t peers = std::min(run.end_peer(), partners.count) - run.first_peer;
        const auto amount = amount_of({run.first.count, 0, run.first.type ? run.first.type : buffer.type});
        if (amount && peers > 0) {
            list.push_back({partners.first + run.first_peer, peers, 0, run.first_peer, *amount, &buffer});
        }
    }
    return list;
}

std::vector<Transfer> transfers_on(const Fingerprint& call, Side side, const Seat& seat) {
    const Buffer* const buffer = telling_buffer(call, side);
    if (buffer == nullptr) return {};
    if (info(call.op).between_neighbors()) return with_neighbors(*buffer, edges_of(call.op, side, seat));
    const Partners partners = partners_of(call, side, seat);
    if (partners.count == 0) return {};
    if (buffer->blocks && per_peer(call.op, side)) return by_count_vector(*buffer, partners);
    // All partners get the same amount. Where the other side's count vector tells it, it is the rank's own entry.
    const auto amount = amount_of(buffer->block_for(seat.member));
    if (!amount) return {};
    return {{partners.first, partners.count, 0, 0, *amount, buffer}};
}

// Each group scatters the other's whole vector in its own way, so only the totals must agree (MPI-4.1 6.10).
Transfers scatter_between_groups(const Buffer& input, const Seat& seat) {
    const std::optional<int64_t> count = input.total_count();
    const auto amount = count ? amount_of({*count, 0, input.type}) : std::nullopt;
    if (!amount) return {};
    const Signature total = amount->times(input.blocks ? 1 : seat.size - seat.peers());
    const Transfer whole{seat.first_peer(), seat.peers(), 0, 0, total, &input};
    return {{whole}, {whole}};
}

// A member's weight is the step from its value to the next, and so is odd.
uint64_t weight_below(int32_t member, int role) { return 2 * hash_of(member, role) + member; }

}  // namespace

Transfers transfers_of(const Fingerprint& call, const Seat& seat) {
    if (info(call.op).flow == Flow::reduce_scatter && seat.inter()) {
        const Buffer* const input = telling_buffer(call, Side::send);
        return input != nullptr ? scatter_between_groups(*input, seat) : Transfers{};
    }
    return {transfers_on(call, Side::send, seat), transfers_on(call, Side::recv, seat)};
}

const Transfer* find_transfer(const std::vector<Transfer>& transfers, int32_t peer, int32_t channel) {
    auto found = std::ranges::upper_bound(transfers, peer, {}, &Transfer::end_peer);
    for (; found != transfers.end() && found->first_peer <= peer; ++found) {
        if (found->channel == channel) return &*found;
    }
    return nullptr;
}

uint64_t as_senders(int32_t first, int32_t end) { return weight_below(end, 1) - weight_below(first, 1); }
uint64_t as_receivers(int32_t first, int32_t end) { return weight_below(end, 2) - weight_below(first, 2); }
uint64_t content_weight(const Transfer& transfer) {
    return hash_of(transfer.amount.hash, transfer.amount.elements, transfer.channel);
}

}  // namespace lockstep
