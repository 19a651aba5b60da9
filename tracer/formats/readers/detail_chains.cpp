#include "formats/readers/detail_chains.hpp"

#include <algorithm>
#include <set>

#include "formats/readers/limits.hpp"

namespace lockstep::formats {
namespace {

// PyTorch also uses up numbers on calls that it does not log. A longer leap is another group's random start.
constexpr int64_t longest_leap = 1'000'000;

using Sighting = std::pair<int64_t, Descriptions::Id>;

bool has_one_group(const CallsByRank& calls) {
    for (const auto& [rank, own] : calls) {
        int64_t last = no_seq;
        for (const ChainedCall& call : own) {
            if (call.group_rank != rank || call.seq <= last) return false;
            last = call.seq;
        }
    }
    return true;
}

class Chainer {
public:
    explicit Chainer(const CallsByRank& calls) : one_group_{has_one_group(calls)} {
        for (const auto& [rank, own] : calls) {
            for (const ChainedCall& call : own) {
                if (call.group_rank != rank) on_subgroups_.emplace(call.seq, call.description);
            }
        }
    }

    // Ranks come from the highest down.
    void add_rank(int32_t rank, std::vector<ChainedCall>& calls) {
        rank_ = rank;
        highest_ = chains_.all.empty();
        recent_.clear();
        for (uint32_t group = chains_.full_groups; group-- > 0;) start_chain(rank, group);
        for (ChainedCall& call : calls) {
            call.chain = choose_chain(call);
            Chain& chain = chains_.all[call.chain];
            if (chain.first_seq == no_seq) chain.first_seq = call.seq;
            chain.last_seq = call.seq;
            chain.digest = extended_digest(chain.digest, call.seq, call.description);
            if (chain.full_group != no_id && !one_group_) seen_[chain.full_group].emplace(call.seq, call.description);
            const auto used = std::ranges::find(recent_, call.chain);
            std::rotate(recent_.begin(), used, used + 1);
        }
    }

    Chains take() { return std::move(chains_); }

private:
    // How well a call fits the end of a chain; the best comes first.
    enum class Fit : uint8_t {
        next_and_seen,
        refused_in_turn,
        next_on_subgroup,
        next_on_full_group,
        later_and_seen,
        later,
        none,
    };

    [[nodiscard]] Fit fit(const Chain& chain, const ChainedCall& call) const {
        if (chain.group_rank != call.group_rank || call.seq <= chain.last_seq) return Fit::none;
        const bool started = chain.last_seq != no_seq;
        const bool follows = started && call.seq == chain.last_seq + 1;
        const bool near = started && call.seq - chain.last_seq < longest_leap;
        if (chain.full_group == no_id) return follows ? Fit::next_on_subgroup : near ? Fit::later : Fit::none;

        const std::set<Sighting>& seen = seen_[chain.full_group];
        const auto next_seen = seen.lower_bound({chain.last_seq + 1, 0});
        const bool is_next = follows || (next_seen != seen.end() && next_seen->first == call.seq);
        if (seen.contains({call.seq, call.description})) return is_next ? Fit::next_and_seen : Fit::later_and_seen;
        if (on_subgroups_.contains({call.seq, call.description})) return Fit::none;
        if (is_next && started && call.error != no_id) return Fit::refused_in_turn;
        if (is_next) return Fit::next_on_full_group;
        return highest_ && near ? Fit::later : Fit::none;
    }

    uint32_t choose_chain(const ChainedCall& call) {
        if (one_group_ && !recent_.empty()) return recent_.front();
        std::pair best{Fit::none, int64_t{0}};
        uint32_t chosen = no_id;
        for (const uint32_t id : recent_) {
            const Chain& chain = chains_.all[id];
            const Fit found = fit(chain, call);
            const std::pair score{found, found == Fit::later ? call.seq - chain.last_seq : 0};
            if (score < best) std::tie(best, chosen) = std::pair{score, id};
        }
        if (chosen != no_id) return chosen;
        if (!highest_ || call.group_rank != rank_) return start_chain(call.group_rank, no_id);
        seen_.emplace_back();
        return start_chain(rank_, chains_.full_groups++);
    }

    uint32_t start_chain(int32_t group_rank, uint32_t full_group) {
        if (recent_.size() == most_groups_of_a_rank || chains_.all.size() == most_group_members) {
            throw LimitExceeded{"the log starts the numbering of calls over " + std::to_string(most_groups_of_a_rank) +
                                " times on rank " + std::to_string(rank_) + "; import one run at a time"};
        }
        const auto id = static_cast<uint32_t>(chains_.all.size());
        chains_.all.push_back({.rank = rank_, .group_rank = group_rank, .full_group = full_group});
        recent_.insert(recent_.begin(), id);
        return id;
    }

    bool one_group_;
    std::set<Sighting> on_subgroups_;       // calls of ranks whose number in the group is not their own
    std::vector<std::set<Sighting>> seen_;  // by full group
    Chains chains_;
    int32_t rank_ = 0;
    bool highest_ = true;
    std::vector<uint32_t> recent_;  // the rank's chains, the last used first
};

}  // namespace

Chains chain_calls(CallsByRank& calls) {
    Chainer chainer{calls};
    for (auto rank = calls.rbegin(); rank != calls.rend(); ++rank) chainer.add_rank(rank->first, rank->second);
    return chainer.take();
}

}  // namespace lockstep::formats
