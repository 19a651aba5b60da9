#include "formats/readers/detail_chains.hpp"

#include <algorithm>
#include <set>
#include <utility>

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

// Parts one rank's calls into runs of rising numbers.
class Runs {
public:
    // The run whose last number is closest below the call's, or a new one.
    uint32_t add(int32_t group_rank, int64_t seq) {
        uint32_t run = count();
        if (auto below = ends_.lower_bound({group_rank, seq}); below != ends_.begin()) {
            const auto [end_rank, end_seq] = (--below)->first;
            if (end_rank == group_rank && seq - end_seq < longest_leap) run = ends_.extract(below).mapped();
        }
        if (run == most_groups_of_a_rank) {
            throw LimitExceeded{"the log starts a rank's numbering of calls over " +
                                std::to_string(most_groups_of_a_rank) + " times; import one run at a time"};
        }
        ends_.emplace(std::pair{group_rank, seq}, run);
        return run;
    }

    [[nodiscard]] uint32_t count() const { return static_cast<uint32_t>(ends_.size()); }

private:
    std::multimap<std::pair<int32_t, int64_t>, uint32_t> ends_;
};

// The calls on groups of all ranks. Under DETAIL every call waits for all members, so all ranks make them in one order.
class FullCalls {
public:
    explicit FullCalls(const CallsByRank& calls) {
        for (const auto& [rank, own] : calls) {
            for (const ChainedCall& call : own) {
                if (call.group_rank != rank) on_subgroups_.emplace(call.seq, call.description);
            }
        }
        Runs runs;
        const auto& [highest, own] = *calls.rbegin();
        for (const ChainedCall& call : own) {
            if (call.group_rank == highest) append(call, runs.add(highest, call.seq));
        }
    }

    [[nodiscard]] uint32_t groups() const { return static_cast<uint32_t>(last_seqs_.size()); }

    // For each of a rank's calls, its full group or no_id.
    [[nodiscard]] std::vector<uint32_t> find_in(int32_t rank, const std::vector<ChainedCall>& own) const {
        std::set<std::pair<Sighting, size_t>> places;
        for (size_t index = 0; index < own.size(); ++index) {
            if (own[index].group_rank == rank) places.insert({{own[index].seq, own[index].description}, index});
        }
        std::vector<uint32_t> found(own.size(), no_id);
        std::map<int64_t, uint32_t> unfound;  // since the last that was found
        size_t next = 0;
        std::vector<size_t> mismatches;
        // Between two calls that agree, the last call with the number of one that is wanted there is its mismatch.
        const auto take_mismatches = [&](size_t end) {
            for (size_t index = end; index-- > next && !unfound.empty();) {
                const auto wanted = unfound.find(own[index].seq);
                if (wanted == unfound.end() || !may_be_full(rank, own[index])) continue;
                found[index] = unfound.extract(wanted).mapped();
                mismatches.push_back(index);
            }
        };
        bool lines_missing = false;
        for (const auto& [sighting, group] : calls_) {
            const auto place = places.lower_bound({sighting, next});
            if (place == places.end() || place->first != sighting) {
                unfound[sighting.first] = group;
                continue;
            }
            take_mismatches(place->second);
            lines_missing |= !std::exchange(unfound, {}).empty();
            found[place->second] = group;
            next = place->second + 1;
        }
        take_mismatches(own.size());
        // Missing lines may have put the search out of step. A true mismatch is refused, or is the rank's last call.
        for (const size_t index : mismatches) {
            const bool went_on = own[index].error == no_id && index + 1 < own.size();
            if (went_on && (lines_missing || !unfound.empty())) found[index] = no_id;
        }
        return found;
    }

    // Adds the calls that a rank made after the highest rank's log ends, unless they may be a subgroup's.
    void extend_by(int32_t rank, const std::vector<ChainedCall>& own) {
        const std::vector<uint32_t> found = find_in(rank, own);
        std::map<int64_t, int64_t> elsewhere;
        size_t tail = 0;
        for (size_t index = 0; index < own.size(); ++index) {
            if (found[index] != no_id) tail = index + 1;
            if (found[index] == no_id && own[index].group_rank == rank) ++elsewhere[own[index].seq];
        }
        for (; tail < own.size(); ++tail) {
            const ChainedCall& call = own[tail];
            const auto group = std::ranges::find(last_seqs_, call.seq - 1);
            if (group == last_seqs_.end() || !may_be_full(rank, call)) continue;
            if (elsewhere[call.seq - 1] >= elsewhere[call.seq]) continue;
            --elsewhere[call.seq];
            append(call, static_cast<uint32_t>(group - last_seqs_.begin()));
        }
    }

private:
    void append(const ChainedCall& call, uint32_t group) {
        calls_.push_back({{call.seq, call.description}, group});
        last_seqs_.resize(std::max(groups(), group + 1));
        last_seqs_[group] = call.seq;
    }

    [[nodiscard]] bool may_be_full(int32_t rank, const ChainedCall& call) const {
        return call.group_rank == rank && !on_subgroups_.contains({call.seq, call.description});
    }

    std::set<Sighting> on_subgroups_;  // calls of ranks whose number in the group is not their own
    std::vector<std::pair<Sighting, uint32_t>> calls_;
    std::vector<int64_t> last_seqs_;  // by group
};

void add_chains(Chains& chains, int32_t rank, std::vector<ChainedCall>& own, const std::vector<uint32_t>& full_groups) {
    Runs on_subgroups;
    std::map<std::pair<uint32_t, uint32_t>, uint32_t> ids;
    for (size_t index = 0; index < own.size(); ++index) {
        ChainedCall& call = own[index];
        const uint32_t full_group = full_groups[index];
        const uint32_t run = full_group == no_id ? on_subgroups.add(call.group_rank, call.seq) : 0;
        const auto [entry, added] = ids.try_emplace({full_group, run}, static_cast<uint32_t>(chains.all.size()));
        if (added) chains.all.push_back({rank, call.group_rank, full_group, call.seq});
        call.chain = entry->second;
        Chain& chain = chains.all[call.chain];
        chain.digest = extended_digest(chain.digest, call.seq, call.description);
    }
    std::map<int32_t, int> alike;
    for (const auto& [key, id] : ids) alike[chains.all[id].group_rank] += key.first == no_id ? 1 : 0;
    for (const auto& [key, id] : ids) chains.all[id].certain = alike[chains.all[id].group_rank] == 1;
}

}  // namespace

Chains chain_calls(CallsByRank& calls) {
    Chains chains{.full_groups = 1};
    if (has_one_group(calls)) {
        for (auto& [rank, own] : calls) add_chains(chains, rank, own, std::vector<uint32_t>(own.size(), 0));
        return chains;
    }
    FullCalls full{calls};
    for (const auto& [rank, own] : calls) full.extend_by(rank, own);
    chains.full_groups = full.groups();
    for (auto& [rank, own] : calls) add_chains(chains, rank, own, full.find_in(rank, own));
    return chains;
}

}  // namespace lockstep::formats
