// Turns a DETAIL log's records into groups. Calls are compared only where the log proves that they met.
#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

#include "formats/readers/detail_chains.hpp"
#include "formats/readers/limits.hpp"
#include "formats/readers/torch_calls.hpp"
#include "model/text.hpp"

namespace lockstep::formats {
namespace {

// PyTorch writes an error soon after the line of its call, but other threads and a launcher's summary come between.
constexpr size_t error_lookback = 64;

std::string call_text(const Fingerprint& call, int64_t seq) {
    const std::string number = seq == no_seq ? "" : fmt::format(" #{}", seq);
    return display_name(call.op) + number + (call.primary() ? " of " + buffer_text(*call.primary()) : "");
}

// Whether the checks see what PyTorch saw. It also refuses calls that merely spell the same thing differently.
bool differ_in_substance(const Fingerprint& one, const Fingerprint& other) {
    if (one.op != other.op) return one.op != Op::unknown && other.op != Op::unknown;
    if (!one.primary() || !other.primary()) return false;
    return one.primary()->count != other.primary()->count || one.primary()->dtype() != other.primary()->dtype();
}

class Matcher {
public:
    explicit Matcher(DetailRecords records) : records_{std::move(records)} {
        run_.source = "PyTorch DETAIL log";
        run_.descriptions = std::move(records_.descriptions);
        run_.notes.emplace_back(
            "A DETAIL log does not show roots, reduction operations, reliable times, whether a call returned, or "
            "ranks above the highest one in it.");
    }

    LoggedRun match() && {
        sort_calls_by_rank();
        for (uint32_t error = 0; error < records_.errors.size(); ++error) place_error(error, true);
        for (uint32_t error = 0; error < records_.errors.size(); ++error) place_error(error, false);
        chains_ = chain_calls(calls_);
        group_of_chain_.assign(chains_.all.size(), no_id);
        // Without prefixes, the highest rank's calls may be those of several processes in sibling groups.
        if (prefixed_ || chains_.full_groups == 1) group_full_chains();
        if (prefixed_) group_subgroup_chains();
        place_peers();
        group_refused_calls();
        add_calls();
        describe_errors();
        return std::move(run_);
    }

private:
    struct Membership {
        int32_t rank = unknown_rank;
        size_t index = 0;
        auto operator<=>(const Membership&) const = default;
    };

    ChainedCall& at(Membership place) { return calls_[place.rank][place.index]; }
    void note_rank(int32_t rank) { run_.world_size = std::max(run_.world_size, rank + 1); }

    void sort_calls_by_rank() {
        for (const DetailCall& call : records_.calls) {
            prefixed_ |= call.rank != unknown_rank;
            renumbered_ |= call.rank != unknown_rank && call.rank != call.group_rank;
        }
        for (const DetailError& error : records_.errors) {
            prefixed_ |= error.own.rank != unknown_rank && records_.calls.empty();
            renumbered_ |= error.own.rank != unknown_rank && error.own.group_rank != unknown_rank &&
                           error.own.rank != error.own.group_rank;
            if (error.peer) note_rank(error.peer->group_rank);
        }
        for (const DetailCall& call : std::exchange(records_.calls, {})) {
            if (const int32_t rank = world_rank(call); rank != unknown_rank) append(rank, call);
        }
    }

    // A line without a prefix gives only the rank in its group.
    [[nodiscard]] int32_t world_rank(const DetailCall& call) const {
        if (call.rank != unknown_rank) return call.rank;
        return renumbered_ ? unknown_rank : call.group_rank;
    }

    Membership append(int32_t rank, const DetailCall& call) {
        std::vector<ChainedCall>& own = calls_[rank];
        const int64_t seq = call.seq == no_seq ? static_cast<int64_t>(own.size()) : call.seq;
        own.push_back({call.group_rank == unknown_rank ? rank : call.group_rank, seq, call.description});
        note_rank(std::max(rank, call.group_rank));
        return {rank, own.size() - 1};
    }

    std::optional<Membership> find_call(int32_t rank, const DetailCall& wanted) {
        const auto own = calls_.find(rank);
        const size_t size = own == calls_.end() ? 0 : own->second.size();
        for (size_t index = size; index-- > size - std::min(size, error_lookback);) {
            const ChainedCall& call = own->second[index];
            const bool same_rank = wanted.group_rank == unknown_rank || call.group_rank == wanted.group_rank;
            if (same_rank && (wanted.seq == no_seq || call.seq == wanted.seq)) return Membership{rank, index};
        }
        return std::nullopt;
    }

    // Errors with a prefix go first: a launcher may repeat them without one.
    void place_error(uint32_t id, bool with_prefix) {
        const DetailCall& own = records_.errors[id].own;
        const int32_t rank = world_rank(own);
        if ((own.rank != unknown_rank) != with_prefix || rank == unknown_rank) return;
        const std::optional<Membership> logged = find_call(rank, own);
        const Membership place = logged ? *logged : append(rank, own);
        if (at(place).error != no_id) return;
        at(place).error = id;
        refused_.insert(place);
        // The error may be whole where the call's own line was cut.
        if (!fingerprint(at(place).description).primary()) at(place).description = own.description;
    }

    [[nodiscard]] const Fingerprint& fingerprint(Descriptions::Id id) const {
        return run_.descriptions[id].fingerprint;
    }

    void group_full_chains() {
        for (uint32_t group = 0; group < chains_.full_groups; ++group) {
            run_.add_group(group == 0 ? default_group_name : fmt::format("unnamed group {}", group), run_.all_ranks());
        }
        for (size_t chain = 0; chain < chains_.all.size(); ++chain) {
            group_of_chain_[chain] = chains_.all[chain].full_group;
        }
    }

    // Chains that agree in every call hold no fault, however they pair up. Of the others, two can be compared only if
    // the rest leaves no choice.
    void group_subgroup_chains() {
        std::vector<uint32_t> all;
        std::map<uint64_t, std::vector<uint32_t>> alike;
        for (uint32_t chain = 0; chain < chains_.all.size(); ++chain) {
            if (chains_.all[chain].full_group != no_id) continue;
            all.push_back(chain);
            alike[chains_.all[chain].digest].push_back(chain);
        }
        // With ranks missing, the rest may be of several groups, unless this is an excerpt of one group's calls.
        const bool all_logged = std::ssize(calls_) == run_.world_size;
        if ((all_logged || chains_.full_groups == 0) && group_if_one(all)) return;
        if (!all_logged) return;
        std::vector<uint32_t> odd;
        for (const auto& [digest, chains] : alike) {
            if (!fill_whole_groups(chains)) odd.insert(odd.end(), chains.begin(), chains.end());
        }
        if (!odd.empty() && !group_if_one(odd)) return;
        for (const auto& [digest, chains] : alike) {
            if (fill_whole_groups(chains)) group_if_one(chains);
        }
    }

    [[nodiscard]] bool fill_whole_groups(const std::vector<uint32_t>& chains) const {
        std::map<int32_t, size_t> by_group_rank;
        for (const uint32_t chain : chains) ++by_group_rank[chains_.all[chain].group_rank];
        const auto size = static_cast<int32_t>(by_group_rank.size());
        return size > 1 && by_group_rank.rbegin()->first == size - 1 &&
               std::ranges::all_of(by_group_rank,
                                   [&](const auto& each) { return each.second * size == chains.size(); });
    }

    // PyTorch numbers a group's members in the order of their world ranks.
    bool group_if_one(std::vector<uint32_t> chains) {
        std::ranges::sort(chains, {}, [&](uint32_t chain) { return chains_.all[chain].rank; });
        std::vector<int32_t> members;
        for (const uint32_t id : chains) {
            const Chain& chain = chains_.all[id];
            if (chain.group_rank != static_cast<int32_t>(members.size())) return false;
            if (!chain.certain || chain.first_seq != chains_.all[chains.front()].first_seq) return false;
            if (!members.empty() && members.back() == chain.rank) return false;
            members.push_back(chain.rank);
        }
        if (members.size() < 2) return false;
        const uint32_t group = add_subgroup(members);
        for (const uint32_t chain : chains) group_of_chain_[chain] = group;
        return true;
    }

    uint32_t add_subgroup(const std::vector<int32_t>& members) {
        return run_.add_group("subgroup of " + ranks_text(members), members);
    }

    // An error also tells of a peer's call, whose own lines may be missing.
    void place_peers() {
        for (const Membership place : std::set{refused_}) {
            const DetailError& error = records_.errors[at(place).error];
            const uint32_t group = group_of_chain_[at(place).chain];
            if (!error.peer || group == no_id) continue;
            const std::vector<int32_t>& members = run_.groups[group].ranks;
            if (error.peer->group_rank >= static_cast<int32_t>(members.size())) continue;
            const int32_t rank = members[error.peer->group_rank];
            DetailCall peer = *error.peer;
            if (!error.garbled_peer.empty()) {
                peer.seq = at(place).seq;
                peer.description = run_.descriptions.add({.fingerprint = torch_fingerprint(Op::unknown, std::nullopt)});
            }
            std::optional<Membership> found = find_call(rank, peer);
            if (!found) {
                if (peer.seq == no_seq) peer.seq = at(place).seq;
                found = append(rank, peer);
                at(*found).chain = at(place).chain;
            }
            if (group_of_chain_[at(*found).chain] != group) continue;
            peers_[place] = *found;
        }
        give_one_number_to_calls_that_met();
    }

    void give_one_number_to_calls_that_met() {
        for (bool changed = true; std::exchange(changed, false);) {
            for (const auto& [own, peer] : peers_) {
                if (at(own).seq == at(peer).seq) continue;
                at(own).seq = at(peer).seq = std::max(at(own).seq, at(peer).seq);
                changed = true;
            }
        }
    }

    // Calls that PyTorch refused under one number met each other, even where their subgroup is otherwise unknown.
    void group_refused_calls() {
        std::map<int64_t, std::set<Membership>> by_seq;
        for (const Membership place : refused_) {
            const DetailError& error = records_.errors[at(place).error];
            if (group_of_chain_[at(place).chain] == no_id && error.peer) by_seq[at(place).seq].insert(place);
        }
        for (auto& [seq, places] : by_seq) {
            add_silent_peer(places, seq);
            std::vector<int32_t> members;
            int32_t last_group_rank = unknown_rank;
            bool one_group = places.size() > 1;
            for (const Membership place : places) {
                one_group &= std::exchange(last_group_rank, at(place).group_rank) < at(place).group_rank;
                one_group &= members.empty() || members.back() != place.rank;
                members.push_back(place.rank);
            }
            if (!one_group) continue;
            const uint32_t group = add_subgroup(members);
            for (const Membership place : places) group_of_call_[place] = group;
        }
    }

    // The launcher may have stopped the peer before it printed its own error.
    void add_silent_peer(std::set<Membership>& places, int64_t seq) {
        const std::optional<DetailCall>& peer = records_.errors[at(*places.begin()).error].peer;
        const auto is_peer = [&](Membership place) { return peer && at(place).group_rank == peer->group_rank; };
        if (!peer || std::ranges::any_of(places, is_peer)) return;
        std::vector<Membership> candidates;
        for (const auto& [rank, own] : calls_) {
            const Membership last{rank, own.size() - 1};
            if (is_peer(last) && own.back().seq == seq && own.back().description == peer->description) {
                candidates.push_back(last);
            }
        }
        if (candidates.size() == 1) places.insert(candidates.front());
    }

    uint32_t group_of(Membership place) {
        if (const auto refused = group_of_call_.find(place); refused != group_of_call_.end()) return refused->second;
        uint32_t& group = group_of_chain_[at(place).chain];
        if (group == no_id) group = run_.add_unmatched_group("unnamed group", place.rank);
        return group;
    }

    void add_calls() {
        int64_t uncompared = 0;
        for (const auto& [rank, own] : calls_) {
            LoggedRank& logged = run_.ranks[rank];
            logged.process.exits_known = false;
            std::map<uint32_t, int64_t> last_seq;
            for (size_t index = 0; index < own.size(); ++index) {
                const ChainedCall& call = own[index];
                const uint32_t group = group_of({rank, index});
                const auto [last, first] = last_seq.try_emplace(group, no_seq);
                if (call.seq <= last->second) continue;
                last->second = call.seq;
                if (run_.groups[group].ranks.size() == 1 && run_.world_size > 1) ++uncompared;
                logged.calls.push_back({.group = group, .description = description_with_site(call), .seq = call.seq});
            }
        }
        if (uncompared == 0) return;
        const std::string text = fmt::format("{} calls on subgroups were compared with nothing: the log ", uncompared);
        if (prefixed_) {
            run_.notes.push_back(text + "does not tell which ranks formed them.");
        } else {
            run_.gaps.push_back({GapKind::untraced, text + "has no [rankN] prefixes, so its ranks are those in each "
                                                           "group. PyTorch 2.2 and later print the prefixes."});
        }
    }

    Descriptions::Id description_with_site(const ChainedCall& call) {
        if (call.error == no_id) return call.description;
        CallDescription description = run_.descriptions[call.description];
        set_stack(description, records_.errors[call.error].traceback);
        return run_.descriptions.add(std::move(description));
    }

    // PyTorch's word stands, also where the checks cannot find the fault again.
    void describe_errors() {
        for (const Membership place : refused_) {
            const DetailError& error = records_.errors[at(place).error];
            LoggedRank& logged = run_.ranks[place.rank];
            const std::string text = error_text(place);
            if (logged.failure.empty())
                std::tie(logged.failure, logged.failed_of_mismatch) = std::tie(text, error.mismatch);
            if (!error.mismatch || is_explained(place)) continue;
            const int32_t peer = peers_.contains(place) ? peers_[place].rank : unknown_rank;
            logged.errors[{group_of(place), at(place).seq}] = {ErrorClass::argument, peer, text};
        }
    }

    [[nodiscard]] bool is_compared(Membership place) const {
        return peers_.contains(place) || group_of_call_.contains(place);
    }

    bool is_explained(Membership place) {
        const DetailError& error = records_.errors[at(place).error];
        if (!error.peer || !peers_.contains(place)) return false;
        return differ_in_substance(fingerprint(at(place).description), fingerprint(at(peers_[place]).description));
    }

    std::string error_text(Membership place) {
        const DetailError& error = records_.errors[at(place).error];
        const std::string refused = fmt::format(
            "PyTorch refused {} on rank {}", call_text(fingerprint(error.own.description), error.own.seq), place.rank);
        if (!error.peer)
            return refused + ", and the log does not tell who " + (error.mismatch ? "differed." : "was absent.");
        if (!error.garbled_peer.empty()) {
            return fmt::format(
                "{}, because rank {} of the group made {}. Its error misprints that call; that rank's own "
                "lines, or TORCH_CPP_LOG_LEVEL=INFO, would show it.",
                refused, error.peer->group_rank, error.garbled_peer);
        }
        const bool numbers_differ = error.peer->seq != error.own.seq;
        return fmt::format("{}, because rank {} of the group made {}. {}", refused, error.peer->group_rank,
                           call_text(fingerprint(error.peer->description), error.peer->seq),
                           numbers_differ ? "Calls that it does not log, such as send and recv, also use up numbers."
                           : is_compared(place) ? "It insists on the very same function, shape and device."
                                                : "The log does not tell which rank of the job that is.");
    }

    DetailRecords records_;
    LoggedRun run_;
    bool prefixed_ = false;
    bool renumbered_ = false;  // some rank has another number in its group than in the world
    CallsByRank calls_;
    Chains chains_;
    std::vector<uint32_t> group_of_chain_;
    std::set<Membership> refused_;
    std::map<Membership, Membership> peers_;
    std::map<Membership, uint32_t> group_of_call_;
};

}  // namespace

LoggedRun match_detail_records(DetailRecords records) { return Matcher{std::move(records)}.match(); }

}  // namespace lockstep::formats
