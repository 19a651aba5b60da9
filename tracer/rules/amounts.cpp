#include "rules/amounts.hpp"

#include <algorithm>
#include <map>

#include "model/hash.hpp"
#include "model/text.hpp"
#include "rules/poll.hpp"
#include "rules/transfers.hpp"

namespace lockstep {
namespace {

enum class Fit : uint8_t { same, bytes_against_typed, other_count, other_dtype };

bool untyped(const Signature& amount) { return amount.dtype == Dtype::byte || amount.dtype == Dtype::packed; }

// MPI_PACKED matches any type. MPI_BYTE against typed data is illegal, but works (MPI-4.1 3.3.1).
Fit fit(const Signature& one, const Signature& other) {
    if (one == other) return Fit::same;
    if (one.dtype == Dtype::unknown || other.dtype == Dtype::unknown) {
        return one.elements == other.elements ? Fit::same : Fit::other_count;
    }
    if (untyped(one) || untyped(other)) {
        if (one.bytes != other.bytes) return one.elements == other.elements ? Fit::other_dtype : Fit::other_count;
        return one.dtype == Dtype::packed || other.dtype == Dtype::packed ? Fit::same : Fit::bytes_against_typed;
    }
    return one.dtype == other.dtype && one.elements != other.elements ? Fit::other_count : Fit::other_dtype;
}

Fault fault_for(Fit fit) {
    return {.kind = fit == Fit::other_count ? Kind::count_mismatch : Kind::dtype_mismatch,
            .severity = fit == Fit::bytes_against_typed ? Severity::warning : Severity::error};
}

std::string amount_text(const Signature& amount) {
    if (amount.elements == 0) return "nothing";
    const std::string count = std::to_string(amount.elements);
    if (amount.dtype == Dtype::mixed) return count + " mixed elements (" + std::to_string(amount.bytes) + " bytes)";
    if (amount.dtype == Dtype::unknown) return count + (amount.elements == 1 ? " element" : " elements");
    return count + " " + std::string{info(amount.dtype).name};
}

// What one member says about an amount that many must agree on.
struct Claim {
    int32_t member = 0;
    const Transfer* transfer = nullptr;
    bool receiving = false;
};

// Shapes explain a count mismatch if every array's size is the count, or a multiple of it that holds all peers' blocks.
bool explained_by_shape(const Claim& claim) {
    const Transfer& transfer = *claim.transfer;
    if (!transfer.buffer->tensor) return false;
    const int64_t elements = transfer.buffer->tensor->elements();
    return elements == transfer.amount.elements ||
           (elements % transfer.peers == 0 && elements / transfer.peers == transfer.amount.elements);
}

std::optional<Fault> poll_claims(const Meeting& meeting, const std::vector<Claim>& claims) {
    if (claims.empty()) return std::nullopt;
    // An amount that matches anything of its size would hide a mismatch between two others.
    const auto typed = std::ranges::find_if(claims, [](const Claim& claim) {
        return !untyped(claim.transfer->amount) && claim.transfer->amount.dtype != Dtype::unknown;
    });
    const Signature& reference = (typed == claims.end() ? claims.front() : *typed).transfer->amount;
    Fit worst = Fit::same;
    for (const Claim& claim : claims) worst = std::max(worst, fit(reference, claim.transfer->amount));
    if (worst == Fit::same) return std::nullopt;

    Poll poll;
    std::map<uint64_t, const Claim*> first_claims;
    for (const Claim& claim : claims) {
        const Fit own = fit(reference, claim.transfer->amount);
        const bool as_reference = own == Fit::same || (own == Fit::bytes_against_typed && own != worst);
        const Signature& amount = as_reference ? reference : claim.transfer->amount;
        const uint64_t value = hash_of(amount.hash, amount.elements);
        poll.vote(claim.member, value);
        first_claims.try_emplace(value, &claim);
    }
    Fault fault = fault_for(worst);
    const bool by_shape = worst == Fit::other_count && std::ranges::all_of(claims, explained_by_shape);
    return poll.fault(
        meeting, by_shape ? Kind::shape_mismatch : fault.kind, fault.severity, [&](uint64_t value, int32_t) {
            const Claim& claim = *first_claims.at(value);
            const Fingerprint& call = *meeting.members[claim.member].call;
            const bool two_sided = claim.transfer->buffer != call.primary() && !info(call.op).reduces();
            if (claim.receiving && two_sided) {
                return "expected " + amount_text(claim.transfer->amount) + " from each sender";
            }
            const bool only_order_shows = claim.transfer->amount.hash != reference.hash &&
                                          amount_text(claim.transfer->amount) == amount_text(reference);
            if (only_order_shows) return "passed " + amount_text(reference) + " in another sequence of types";
            return "passed " + (by_shape ? buffer_text(*claim.transfer->buffer) : amount_text(claim.transfer->amount));
        });
}

// Without count vectors, one amount holds for everyone; on an intercommunicator, one for each direction.
std::optional<Fault> check_equal_amounts(const Meeting& meeting, const std::vector<Transfers>& all, bool by_direction) {
    std::vector<Claim> claims[2];
    for (int32_t member = 0; member < meeting.size(); ++member) {
        const bool first = member < meeting.first_group_size;
        for (const Transfer& send : all[member].sends) claims[by_direction && first].push_back({member, &send, false});
        for (const Transfer& receive : all[member].receives) {
            claims[by_direction && !first].push_back({member, &receive, true});
        }
    }
    std::optional<Fault> one = poll_claims(meeting, claims[0]);
    if (one && one->severity == Severity::error) return one;
    std::optional<Fault> other = poll_claims(meeting, claims[1]);
    return other ? other : one;
}

// The members whose sends, or receives, differ from what their peers expect. It compares the sums of weights that
// transfers.hpp describes, so it need not visit each pair of ranks.
std::vector<int32_t> unbalanced_members(const Meeting& meeting, const std::vector<Transfers>& all,
                                        std::vector<Transfer> Transfers::*own,
                                        std::vector<Transfer> Transfers::*theirs) {
    const auto weight = [&](int32_t member) { return meeting.members[member].call ? as_sender(member) : 0; };
    std::vector<uint64_t> weight_below(all.size() + 1), steps(all.size() + 1);
    for (int32_t member = 0; member < meeting.size(); ++member) {
        weight_below[member + 1] = weight_below[member] + weight(member);
        for (const Transfer& transfer : all[member].*theirs) {
            const uint64_t each = weight(member) * content_weight(transfer);
            steps[transfer.first_peer] += each;
            steps[transfer.end_peer()] -= each;
        }
    }
    std::vector<int32_t> members;
    uint64_t by_peers = 0;
    for (int32_t member = 0; member < meeting.size(); ++member) {
        by_peers += steps[member];
        uint64_t by_itself = 0;
        for (const Transfer& transfer : all[member].*own) {
            by_itself +=
                (weight_below[transfer.end_peer()] - weight_below[transfer.first_peer]) * content_weight(transfer);
        }
        if (by_itself != by_peers && meeting.members[member].call) members.push_back(member);
    }
    return members;
}

struct BadPair {
    int32_t sender = 0;
    int32_t receiver = 0;
    const Transfer* sent = nullptr;
    const Transfer* expected = nullptr;
    Fit fit = Fit::same;
};

// Errors if there are any, else warnings.
std::vector<BadPair> bad_pairs(const Meeting& meeting, const std::vector<Transfers>& all) {
    constexpr size_t most_pairs = 100'000;
    const std::vector<int32_t> receivers = unbalanced_members(meeting, all, &Transfers::receives, &Transfers::sends);
    if (receivers.empty()) return {};
    std::vector<BadPair> errors, warnings;
    for (const int32_t sender : unbalanced_members(meeting, all, &Transfers::sends, &Transfers::receives)) {
        for (const Transfer& sent : all[sender].sends) {
            auto receiver = std::ranges::lower_bound(receivers, sent.first_peer);
            for (; receiver != receivers.end() && *receiver < sent.end_peer(); ++receiver) {
                const Transfer* const expected = find_transfer(all[*receiver].receives, sender, sent.channel);
                const Fit found = expected ? fit(sent.amount, expected->amount) : Fit::same;
                std::vector<BadPair>& list = found == Fit::bytes_against_typed ? warnings : errors;
                if (found != Fit::same && list.size() < most_pairs) {
                    list.push_back({sender, *receiver, &sent, expected, found});
                }
            }
        }
    }
    return errors.empty() ? warnings : errors;
}

// Blames the member of each bad pair that disagrees with more others, and both on a tie. Where one count is meant for
// many peers and most of them agree with it, the few others are blamed.
std::vector<int32_t> pair_suspects(const std::vector<BadPair>& pairs, const CollectiveInfo& op, int32_t size) {
    std::vector<int32_t> as_sender(size), as_receiver(size), suspects;
    for (const BadPair& pair : pairs) {
        ++as_sender[pair.sender];
        ++as_receiver[pair.receiver];
    }
    for (const BadPair& pair : pairs) {
        int lead =
            as_sender[pair.sender] + as_receiver[pair.sender] - as_sender[pair.receiver] - as_receiver[pair.receiver];
        if (op.flow == Flow::allgather) lead = 2 * as_sender[pair.sender] - pair.sent->peers;
        if (op.flow == Flow::reduce_scatter) lead = pair.expected->peers - 2 * as_receiver[pair.receiver];
        if (lead >= 0) suspects.push_back(pair.sender);
        if (lead <= 0) suspects.push_back(pair.receiver);
    }
    std::ranges::sort(suspects);
    suspects.erase(std::unique(suspects.begin(), suspects.end()), suspects.end());
    return suspects;
}

std::optional<Fault> check_pairs(const Meeting& meeting, const std::vector<Transfers>& all, const CollectiveInfo& op) {
    const std::vector<BadPair> pairs = bad_pairs(meeting, all);
    if (pairs.empty()) return std::nullopt;
    const auto between_two =
        std::ranges::find_if(pairs, [](const BadPair& pair) { return pair.sender != pair.receiver; });
    const BadPair& shown = between_two == pairs.end() ? pairs.front() : *between_two;
    Fault fault = fault_for(shown.fit);
    fault.suspects = pair_suspects(pairs, op, meeting.size());
    fault.message =
        sentence(meeting.rank_text(shown.sender) + " sends " + amount_text(shown.sent->amount) + " to " +
                 meeting.rank_text(shown.receiver) + ", which expects " + amount_text(shown.expected->amount));
    if (pairs.size() == 2) fault.message += " One more pair disagrees.";
    if (pairs.size() > 2) fault.message += " " + std::to_string(pairs.size() - 1) + " more pairs disagree.";
    return fault;
}

// Like transfers_of, but also for an imported call whose root is not known: all its blocks must still be equally long.
Transfers known_transfers(const Fingerprint& call, const Seat& seat) {
    if (!info(call.op).rooted() || call.root != no_root) return transfers_of(call, seat);
    const Buffer* const buffer = info(call.op).flow == Flow::scatter && call.recv ? &*call.recv : call.primary();
    if (!buffer || !buffer->type || buffer->count < 0 || info(call.op).blocks != Blocks::equal) return {};
    return {.sends = {{.peers = 1, .amount = buffer->type->signature.times(buffer->count), .buffer = buffer}}};
}

}  // namespace

std::optional<Fault> check_amounts(const Meeting& meeting) {
    std::vector<Transfers> all(meeting.members.size());
    const CollectiveInfo* op = nullptr;
    for (int32_t member = 0; member < meeting.size(); ++member) {
        const Fingerprint* const call = meeting.members[member].call;
        if (!call) continue;
        if (!op || op->blocks == Blocks::equal) op = &info(call->op);
        all[member] = known_transfers(*call, meeting.seat(member));
    }
    if (!op) return std::nullopt;
    const bool inter = meeting.first_group_size > 0;
    const bool only_totals = inter && op->flow == Flow::reduce_scatter;
    if (op->between_neighbors() || (op->blocks != Blocks::equal && !only_totals)) return check_pairs(meeting, all, *op);
    return check_equal_amounts(meeting, all, inter && !op->rooted() && !op->reduces());
}

}  // namespace lockstep
