#include "rules/guard_digest.hpp"

#include "model/back_ends.hpp"
#include "model/hash.hpp"
#include "rules/compare.hpp"
#include "rules/own_arguments.hpp"
#include "rules/tensors.hpp"
#include "rules/transfers.hpp"

namespace lockstep {
namespace {

uint64_t weight_of(const std::vector<Transfer>& transfers, uint64_t (*peers_weight)(int32_t, int32_t)) {
    uint64_t total = 0;
    for (const Transfer& transfer : transfers)
        total += peers_weight(transfer.first_peer, transfer.end_peer()) * content_weight(transfer);
    return total;
}

}  // namespace

// The factors sum to zero over all members.
uint64_t equality_digest(uint64_t value, const Seat& seat) {
    return (hash_of(seat.member) - hash_of((seat.member + 1) % seat.size)) * value;
}

uint64_t guard_digest(const Fingerprint& call, const Seat& seat) {
    const CollectiveInfo& op = info(call.op);
    const bool in_place = op.in_place == InPlace::all_or_none && back_end_of(call).has_mpi_arguments && call.in_place;
    // Between two groups, roots are spelled in three ways, and the transfers tell whether they agree.
    const int32_t root = seat.inter() ? no_root : call.root;
    const uint64_t layout = op.flow == Flow::scatter ? 0 : layout_key(call);
    uint64_t share = equality_digest(
        hash_of(operation_key(call), call.reduce_op, root, in_place, hash_text(call.settings), layout), seat);
    if (check_own_arguments(call, seat)) share += as_sender(seat.member);
    if (call.object || call.ragged) return share;
    const Transfers transfers = transfers_of(call, seat);
    return share + as_sender(seat.member) * weight_of(transfers.sends, as_receivers) -
           as_receiver(seat.member) * weight_of(transfers.receives, as_senders);
}

std::optional<uint64_t> agreement_digest(const Fingerprint& call, const Seat& seat) {
    const bool root_is_unclear = info(call.op).rooted() && (call.root == no_root || seat.inter());
    if (call.op == Op::unknown || root_is_unclear || !call.repair.empty() || call.overlaps_pending) return std::nullopt;
    const uint64_t subject = call.subject ? call.subject->identity() : 0;
    return guard_digest(call, seat) + equality_digest(hash_of(call.api, call.ragged, subject, array_key(call)), seat);
}

}  // namespace lockstep
