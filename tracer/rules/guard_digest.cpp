#include "rules/guard_digest.hpp"

#include "model/back_ends.hpp"
#include "model/hash.hpp"
#include "rules/compare.hpp"
#include "rules/own_arguments.hpp"
#include "rules/tensors.hpp"
#include "rules/transfers.hpp"

namespace lockstep {
namespace {

// These factors sum to zero over all members. So a value times the factor cancels out if all members have that value.
uint64_t ring_factor(const Seat& seat) { return hash_of(seat.member) - hash_of((seat.member + 1) % seat.size); }

uint64_t weight_of(const std::vector<Transfer>& transfers, uint64_t (*peer_weight)(int32_t)) {
    uint64_t total = 0;
    for (const Transfer& transfer : transfers) {
        uint64_t peers = 0;
        for (int32_t peer = transfer.first_peer; peer < transfer.end_peer(); ++peer) peers += peer_weight(peer);
        total += peers * content_weight(transfer);
    }
    return total;
}

}  // namespace

uint64_t guard_digest(const Fingerprint& call, const Seat& seat) {
    const CollectiveInfo& op = info(call.op);
    const bool in_place = op.in_place == InPlace::all_or_none && back_end_of(call).has_mpi_arguments && call.in_place;
    // Between two groups, roots are spelled in three ways, and the transfers tell whether they agree.
    const int32_t root = seat.inter() ? no_root : call.root;
    const uint64_t layout = op.flow == Flow::scatter ? 0 : layout_key(call);
    uint64_t share = ring_factor(seat) *
                     hash_of(operation_key(call), call.reduce_op, root, in_place, hash_text(call.settings), layout);
    if (check_own_arguments(call, seat)) share += as_sender(seat.member);
    if (call.object || call.ragged) return share;
    const Transfers transfers = transfers_of(call, seat);
    return share + as_sender(seat.member) * weight_of(transfers.sends, as_receiver) -
           as_receiver(seat.member) * weight_of(transfers.receives, as_sender);
}

}  // namespace lockstep
