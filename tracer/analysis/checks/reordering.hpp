#pragma once

#include <algorithm>
#include <numeric>
#include <optional>
#include <vector>

#include "analysis/checks/evidence.hpp"
#include "model/hash.hpp"
#include "rules/poll.hpp"

namespace lockstep {

// Tells when a member has done what most did, but in another order. Where it differs from the others, its balance gains
// the hash of what it did and loses the hash of what they did. So the balance is 0 again once it has made up for all.
class Reordering {
public:
    struct Drift {
        uint32_t since = no_id;  // the column where it began to differ
        uint64_t balance = 0;
        bool tie = false;
    };

    explicit Reordering(size_t members) : members_(members) {}

    template <typename TokenOf>
    void add(const ColumnReader& reader, TokenOf token_of) {
        const std::vector<CallRef>& calls = reader.calls();
        std::optional<uint64_t> first;
        const bool alike = std::ranges::all_of(calls, [&](CallRef call) {
            return !call || token_of(call) == (first ? *first : first.emplace(token_of(call)));
        });
        if (alike) return;
        Poll poll;
        for (int32_t member = 0; member < std::ssize(calls); ++member) {
            if (calls[member]) poll.vote(member, token_of(calls[member]));
        }
        const Poll::Party& usual = *std::ranges::max_element(
            poll.parties(), {}, [](const Poll::Party& party) { return party.members.size(); });
        for (const Poll::Party& party : poll.parties()) {
            if (&party == &usual) continue;
            for (const int32_t member : party.members) {
                Drift& drift = members_[member];
                if (drift.since == no_id) drift = {.since = reader.column(), .tie = poll.majority() == nullptr};
                drift.balance += scramble(party.value) - scramble(usual.value);
            }
        }
        changed_ = true;
    }

    // Returns the members whose balance is 0 again, and the column where the first of them began to differ. Those start
    // afresh, as do members that began to differ before `oldest`. With no majority, nobody can tell who is out of
    // order, and all are named.
    std::pair<std::vector<int32_t>, uint32_t> settle(uint32_t oldest) {
        std::vector<int32_t> even;
        uint32_t since = no_id;
        bool tie = false;
        for (int32_t member = 0; changed_ && member < std::ssize(members_); ++member) {
            Drift& drift = members_[member];
            if (drift.since == no_id || (drift.balance != 0 && drift.since >= oldest)) continue;
            if (drift.balance == 0) {
                even.push_back(member);
                since = std::min(since, drift.since);
                tie |= drift.tie;
            }
            drift = {};
        }
        changed_ = false;
        if (tie) {
            even.resize(members_.size());
            std::iota(even.begin(), even.end(), 0);
        }
        return {even, since};
    }

    [[nodiscard]] const std::vector<Drift>& drifts() const { return members_; }
    void add_balances(std::span<const uint64_t> balances) {
        for (size_t member = 0; member < balances.size(); ++member) members_[member].balance += balances[member];
    }

private:
    std::vector<Drift> members_;
    bool changed_ = false;
};

inline CallRef first_call_of(const Evidence& evidence, CommId comm, uint32_t column,
                             const std::vector<int32_t>& members) {
    for (const int32_t member : members) {
        if (const CallRef call = evidence.analysis.alignments[comm].call_at(evidence.trace, member, column))
            return call;
    }
    return {};
}

}  // namespace lockstep
