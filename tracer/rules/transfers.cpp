#include "rules/transfers.hpp"

#include <algorithm>
#include <map>

#include "model/hash.hpp"

namespace lockstep {
namespace {

std::optional<Signature> amount_of(const PeerBlock& block) {
    if (block.count == 0) return Signature{};
    if (block.count < 0 || !block.type) return std::nullopt;
    return block.type->signature.times(block.count);
}

const Buffer* side(const std::optional<Buffer>& buffer) { return buffer ? &*buffer : nullptr; }

// One block of the buffer, for each of the peers.
void add_block(std::vector<Transfer>& list, const Buffer* buffer, int32_t block, int32_t first_peer, int32_t peers) {
    if (!buffer || first_peer == unknown_rank) return;
    if (const auto amount = amount_of(buffer->block_for(block)))
        list.push_back({first_peer, peers, 0, 0, *amount, buffer});
}

// A block per peer.
void add_blocks(std::vector<Transfer>& list, const Buffer* buffer, const Seat& seat) {
    if (!buffer || !buffer->blocks) return add_block(list, buffer, 0, seat.first_peer(), seat.peers());
    for (const BlockRun& run : buffer->blocks->runs()) {
        const int32_t peers = std::min(run.end_peer(), seat.peers()) - run.first_peer;
        const auto amount = amount_of({run.first.count, 0, run.first.type ? run.first.type : buffer->type});
        if (amount && peers > 0) {
            list.push_back({seat.first_peer() + run.first_peer, peers, 0, run.first_peer, *amount, buffer});
        }
    }
}

// On a Cartesian grid, what is sent downwards arrives from above, even where both are one rank (MPI-4.1 8.6.2).
void add_neighbors(std::vector<Transfer>& list, const Buffer* buffer, const Seat& seat, bool sending) {
    if (!buffer || !seat.neighbors) return;
    const std::vector<int32_t>& neighbors = sending ? seat.neighbors->destinations : seat.neighbors->sources;
    std::map<int32_t, int32_t> edges_so_far;
    for (int32_t block = 0; block < static_cast<int32_t>(neighbors.size()); ++block) {
        const int32_t peer = neighbors[block];
        if (peer < 0 || peer >= seat.size) continue;
        const int32_t channel = !seat.cartesian ? edges_so_far[peer]++ : sending ? block ^ 1 : block;
        if (const auto amount = amount_of(buffer->block_for(block))) {
            list.push_back({peer, 1, channel, block, *amount, buffer});
        }
    }
    std::ranges::stable_sort(list, {}, &Transfer::first_peer);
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

}  // namespace

Transfers transfers_of(const Fingerprint& call, const Seat& seat) {
    Transfers result;
    auto& [sends, receives] = result;
    const Buffer* const send = side(call.send);
    const Buffer* const recv = side(call.recv);
    const Buffer* const input = send || !call.in_place ? send : recv;
    const Buffer* const output = recv || !call.in_place ? recv : send;
    const int32_t root = seat.root_member(call.root);
    const bool is_root = root == seat.member;
    const bool talks_to_root = !is_root || !seat.inter();

    switch (info(call.op).flow) {
        case Flow::none: break;
        case Flow::broadcast:
            if (is_root) add_blocks(sends, call.primary(), seat);
            if (talks_to_root) add_block(receives, call.primary(), 0, root, 1);
            break;
        case Flow::gather:
        case Flow::reduce:
            if (talks_to_root) add_block(sends, input, seat.member, root, 1);
            if (is_root) add_blocks(receives, output, seat);
            break;
        case Flow::scatter:
            if (is_root) add_blocks(sends, input, seat);
            if (talks_to_root) add_block(receives, output, seat.member, root, 1);
            break;
        case Flow::allgather:
        case Flow::allreduce:
        case Flow::scan:
            add_block(sends, input, seat.member, seat.first_peer(), seat.peers());
            add_blocks(receives, info(call.op).reduces() ? input : output, seat);
            break;
        case Flow::alltoall:
            add_blocks(sends, input, seat);
            add_blocks(receives, output, seat);
            break;
        case Flow::reduce_scatter:
            if (input && seat.inter()) return scatter_between_groups(*input, seat);
            add_blocks(sends, input, seat);
            add_block(receives, input, seat.member, 0, seat.size);
            break;
        case Flow::neighbor_allgather:
        case Flow::neighbor_alltoall:
            add_neighbors(sends, send, seat, true);
            add_neighbors(receives, recv, seat, false);
            break;
    }
    return result;
}

const Transfer* find_transfer(const std::vector<Transfer>& transfers, int32_t peer, int32_t channel) {
    auto found = std::ranges::upper_bound(transfers, peer, {}, &Transfer::end_peer);
    for (; found != transfers.end() && found->first_peer <= peer; ++found) {
        if (found->channel == channel) return &*found;
    }
    return nullptr;
}

uint64_t as_sender(int32_t member) { return hash_of(member, 1) | 1; }
uint64_t as_receiver(int32_t member) { return hash_of(member, 2) | 1; }
uint64_t content_weight(const Transfer& transfer) {
    return hash_of(transfer.amount.hash, transfer.amount.elements, transfer.channel);
}

}  // namespace lockstep
