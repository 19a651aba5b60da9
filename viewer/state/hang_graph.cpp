#include "viewer/state/hang_graph.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "model/text.hpp"
#include "viewer/state/call_text.hpp"
#include "viewer/state/cause.hpp"
#include "viewer/state/rank_place.hpp"

namespace lockstep::viewer {
namespace {

constexpr int64_t shortest_wait_told_ns = 1'000'000;
constexpr size_t longest_failure_text = 160;
constexpr size_t longest_rank_list = 20;
// More arrows from ranks outside a cycle would hide the cycle.
constexpr size_t most_arrows_of_bystander = 2;

struct Group {
    std::vector<ProcessId> processes;
    int32_t guilt = 0;
    bool absent = false;
};

// The collective that a process is stuck in, by communicator and sequence number.
std::optional<std::pair<CommId, int64_t>> collective_of(const Run& run, ProcessId process) {
    const Trace& trace = run.verdict.trace;
    const Standing& standing = run.standing(process);
    const CallRef call = standing.call;
    if (!standing.blocked || !call || trace.exit_ns(call) || trace.context(call).comm == no_id) return std::nullopt;
    return std::pair{trace.context(call).comm, trace.seq(call)};
}

// What it passed, if it is stuck in the very call whose arguments the banner's finding is about.
std::string argument_in_dispute(const Run& run, ProcessId process) {
    const Finding* const finding = run.finding_in_verdict(run.cause->finding);
    if (finding == nullptr || !traits_of(finding->kind).rows_should_agree || traits_of(finding->kind).breaks_order ||
        collective_of(run, process) != std::pair{finding->comm, finding->seq}) {
        return {};
    }
    const CallRef call = run.standing(process).call;
    const bool each_has_its_own = info(run.verdict.trace.fingerprint(call).op).blocks != Blocks::equal;
    return each_has_its_own ? "" : disputed_argument(run.verdict.trace, call, finding->kind);
}

// A crowd goes by its last call. Its ranks part here by their guilt, their stacks and a disputed argument, and join
// others that only a different signal has killed.
std::vector<Group> groups_of(const Run& run) {
    using Key =
        std::tuple<int32_t, std::string_view, Fate, const Crowd*, int32_t, RankPlace::Sign, SiteId, std::string>;
    std::map<Key, size_t> indexes;
    std::vector<Group> groups;
    for (const Crowd& crowd : run.crowds) {
        for (const ProcessId id : crowd.processes) {
            const Standing& standing = run.standing(id);
            const RankPlace place{run, id};
            const int32_t guilt = run.cause->guilt[id];
            const Key key{run.verdict.trace.processes[id].world,
                          standing.text,
                          standing.fate,
                          standing.in_cycle || standing.fate != Fate::killed ? &crowd : nullptr,
                          guilt,
                          place.sign(),
                          place.site(),
                          argument_in_dispute(run, id)};
            const auto [known, is_new] = indexes.try_emplace(key, groups.size());
            if (is_new) groups.push_back({.guilt = guilt, .absent = crowd.absent});
            groups[known->second].processes.push_back(id);
        }
    }
    std::ranges::stable_sort(groups, {}, [&](const Group& group) {
        return std::tuple{group.guilt == 0, group.guilt, group.processes.front() != run.cause->process};
    });
    return groups;
}

void give_role(const Run& run, const Group& group, bool among_themselves, HangCard& card) {
    const Cause& cause = *run.cause;
    const Finding* const finding = run.finding_in_verdict(group.guilt);
    const bool unexplained = cause.halted && !cause.is_explained();
    if (finding != nullptr) card.guilt = finding->severity;
    if (unexplained && (group.absent || card.in_cycle)) card.guilt = Severity::warning;

    if (finding != nullptr && (finding->kind == Kind::rank_failed || finding->kind == Kind::died_in_call)) {
        card.role = "failed";
    } else if (finding != nullptr && !traits_of(finding->kind).is_outcome) {
        card.role = "at fault";
    } else if (card.in_cycle) {
        card.role = among_themselves ? "cycle among them" : "in the cycle";
    } else if (card.guilt && (group.absent || !card.blocked)) {
        card.role = "absent";
    } else if (card.blocked) {
        card.role = "waiting";
    }
}

void put_in_words(const Run& run, const Group& group, HangCard& card) {
    const Trace& trace = run.verdict.trace;
    const RankPlace place{run, card.process};
    card.ranges = process_ranges(trace, group.processes);
    card.is_outside_collectives =
        place.sign() != RankPlace::Sign::call && run.standing(card.process).fate != Fate::finished;
    card.doing = place.doing();
    if (const std::string argument = argument_in_dispute(run, card.process); !argument.empty())
        card.doing += ", with " + argument;
    card.where = place.where();
    card.line = place.site() == no_id ? "" : "at " + trace.sites[place.site()].location();
    card.ending = place.ending();
    if (place.sign() == RankPlace::Sign::failure && card.doing.size() > longest_failure_text) {
        const size_t space = card.doing.rfind(' ', longest_failure_text);
        card.doing = card.doing.substr(0, space) + " …";
    }
    int64_t for_ns = 0;
    for (const ProcessId id : group.processes) {
        for_ns = std::max(for_ns, run.standing(id).for_ns);
        const bool other_signal = trace.processes[id].ending.code != trace.processes[card.process].ending.code;
        if (other_signal) card.ending = ending_text({EndKind::killed});
    }
    if (card.blocked && for_ns >= shortest_wait_told_ns && trace.processes[card.process].times_known)
        card.time = duration_text(for_ns);
}

// Ranks in one collective wait for none who is absent, so no arrow shows what keeps them there.
void link_to_fault(const Run& run, std::vector<HangCard>& cards) {
    const HangCard& first = cards.front();
    const auto at_fault = collective_of(run, first.process);
    for (size_t index = 1; first.guilt && at_fault && index < cards.size(); ++index) {
        HangCard& card = cards[index];
        if (collective_of(run, card.process) == at_fault && card.waits_for.empty() &&
            !std::ranges::binary_search(first.waits_for, index)) {
            card.meets = 0;
        }
    }
}

void spare_arrows(const Run& run, const std::vector<Group>& groups, HangCard& card) {
    if (card.in_cycle || card.waits_for.size() <= most_arrows_of_bystander) return;
    std::vector<ProcessId> awaited;
    for (const size_t other : card.waits_for)
        awaited.insert(awaited.end(), groups[other].processes.begin(), groups[other].processes.end());
    card.awaited = processes_text(run.verdict.trace, awaited);
    card.waits_for.resize(1);
}

std::string headline_of(const Run& run, const std::vector<HangCard>& cards, bool first_is_absent) {
    const bool cycle = std::ranges::any_of(cards, &HangCard::in_cycle);
    const std::string wait_for = run.running ? "The others wait for " : "The others waited for ";
    const Finding* const finding = run.cause->is_explained() ? run.finding_in_verdict(run.cause->finding) : nullptr;
    if (finding != nullptr && !(finding->kind == Kind::deadlock && cycle)) {
        const std::string suspects = ranks_text(finding->suspects);
        if (finding->kind == Kind::stalled_rank) return wait_for + suspects + ".";
        if (finding->suspects.empty() || traits_of(finding->kind).is_outcome) return capitalised(finding->title) + ".";
        return capitalised(suspects) + " went wrong first: " + finding->title + ".";
    }
    if (cycle) return "These ranks wait for each other in a cycle.";
    if (first_is_absent && run.cause->halted) return wait_for + cards.front().ranks() + ".";
    if (std::ranges::none_of(cards, &HangCard::blocked))
        return run.running ? "No rank is waiting at the moment." : "No rank was left waiting.";
    if (!run.running) return "Ranks ended inside calls.";
    return run.cause->halted ? "Ranks are inside calls; none is absent." : "The job is not at a standstill.";
}

}  // namespace

std::string HangCard::ranks() const {
    if (size == 1 || ranges.size() <= longest_rank_list) return (size == 1 ? "rank " : "ranks ") + ranges;
    const size_t cut = ranges.rfind(',', longest_rank_list);
    return cut == std::string::npos ? "ranks " + ranges : quantity(size, "rank") + ": " + ranges.substr(0, cut) + ", …";
}

HangGraph::HangGraph(const Run& run) : card_of(run.trace.processes.size(), most_cards) {
    std::vector<Group> groups = groups_of(run);
    if (groups.empty()) return;
    for (size_t index = 0; index < groups.size(); ++index) {
        for (const ProcessId id : groups[index].processes) card_of[id] = index;
        if (index >= most_cards) ranks_left_out += std::ssize(groups[index].processes);
    }
    groups.resize(std::min(groups.size(), most_cards));
    for (const Group& group : groups) {
        const Standing& standing = run.standing(group.processes.front());
        std::set<size_t> awaited;
        for (const ProcessId id : group.processes) {
            for (const ProcessId other : run.standing(id).waits_for) awaited.insert(card_of[other]);
        }
        HangCard card{.process = group.processes.front(),
                      .size = std::ssize(group.processes),
                      .blocked = standing.blocked,
                      .in_cycle = standing.in_cycle,
                      .waits_for = {awaited.begin(), awaited.lower_bound(groups.size())}};
        give_role(run, group, awaited.contains(cards.size()), card);
        put_in_words(run, group, card);
        spare_arrows(run, groups, card);
        cards.push_back(std::move(card));
    }
    link_to_fault(run, cards);
    // The banner says so once.
    if (std::ranges::all_of(cards,
                            [&](const HangCard& card) { return run.standing(card.process).fate == Fate::killed; }) &&
        run.cause->outcome == JobOutcome::killed) {
        for (HangCard& card : cards) card.ending.clear();
    }
    headline = headline_of(run, cards, groups.front().absent);
}

}  // namespace lockstep::viewer
