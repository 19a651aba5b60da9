#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <string_view>

#include "analysis/checks/checks.hpp"
#include "analysis/checks/habits.hpp"
#include "analysis/checks/messages.hpp"
#include "analysis/checks/parting.hpp"
#include "analysis/thresholds.hpp"
#include "analysis/unwinding.hpp"

namespace lockstep {
namespace {

using Processes = std::vector<ProcessId>;

// Collectives that an ended rank missed are check_order's.
bool is_stuck_on_a_message(const Evidence& evidence, ProcessId id) {
    const Standing& standing = evidence.standing(id);
    return standing.stuck && !standing.in_cycle && standing.for_ns >= threshold::lasting_wait_ns &&
           !evidence.blocking_collective(id);
}

// The peer ended so long before the waiter was last seen that no message of it can be under way.
bool has_left_for_good(const Evidence& evidence, ProcessId peer, ProcessId waiter) {
    if (evidence.standing(peer).blocked || might_have_gone_on(evidence.fate(peer))) return false;
    const int64_t left_ns = evidence.trace.processes[peer].last_seen_ns;
    return evidence.seen_after_ns(waiter, peer, left_ns) >= threshold::lasting_wait_ns;
}

// A library may fail a wait at once if the peer has left. The messages then show that it could never have ended.
bool lost_a_finished_peer(const Evidence& evidence, ProcessId waiter, ProcessId peer) {
    const MessageRef given_up = abandoned_message(evidence.trace, waiter);
    return given_up && has_no_partner(evidence, given_up) && evidence.fate(peer) == Fate::finished &&
           !evidence.standing(peer).blocked;
}

// The processes of each cycle, and each process that has left with those that wait for it.
std::map<uint32_t, Processes> find_deadlocks(const Evidence& evidence) {
    std::map<uint32_t, Processes> deadlocks;
    for (ProcessId id = 0; id < evidence.trace.processes.size(); ++id) {
        const Standing& standing = evidence.standing(id);
        if (standing.in_cycle) deadlocks[standing.cycle].push_back(id);
        const bool is_stuck = is_stuck_on_a_message(evidence, id);
        for (const ProcessId peer : standing.waits_for) {
            if (!(is_stuck && has_left_for_good(evidence, peer, id)) &&
                !(standing.gave_up && lost_a_finished_peer(evidence, id, peer)))
                continue;
            if (deadlocks[peer].empty()) deadlocks[peer].push_back(peer);
            deadlocks[peer].push_back(id);
        }
    }
    for (auto& [key, processes] : deadlocks) std::ranges::sort(processes);
    return deadlocks;
}

std::vector<Processes> group_by_place(const Evidence& evidence, const Processes& processes) {
    std::vector<Processes> crowds;
    std::map<std::string_view, size_t> crowd_at;
    for (const ProcessId id : processes) {
        const auto [entry, added] = crowd_at.try_emplace(evidence.standing(id).text, crowds.size());
        if (added) crowds.emplace_back();
        crowds[entry->second].push_back(id);
    }
    return crowds;
}

// Where most of them stand in one collective, those elsewhere went astray.
Ranks suspects_among(const Evidence& evidence, const Processes& processes, const std::vector<Processes>& crowds) {
    Ranks suspects = ranks_of(evidence.trace, processes);
    const Processes& largest = *std::ranges::max_element(crowds, {}, &Processes::size);
    if (crowds.size() > 1 && 2 * largest.size() > processes.size() && evidence.blocking_collective(largest.front())) {
        const Ranks innocent = ranks_of(evidence.trace, largest);
        std::erase_if(suspects, [&](int32_t rank) { return std::ranges::binary_search(innocent, rank); });
    }
    return suspects;
}

// On whichever communicator.
bool keeps_its_habit(const Evidence& evidence, CallRef call) {
    std::vector<CallIndex> earlier(std::min(call.index, threshold::history_columns(evidence.process(call).world_size)));
    std::iota(earlier.begin(), earlier.end(), call.index - earlier.size());
    std::erase_if(earlier,
                  [&](CallIndex index) { return evidence.process(call).context_of(index).nesting == Nesting::part; });
    const CallRef usual = usual_next_call(evidence, call.process, earlier);
    return usual && evidence.likenesses.of(usual).place == evidence.likenesses.of(call).place;
}

struct UsualCall {
    CallRef call;
    bool by_habit = false;
};

// In a deadlock of collectives, the call that came here in the loop's last round, or else the one that most members
// of the other calls are in.
UsualCall usual_call_among(const Evidence& evidence, const std::vector<Processes>& crowds) {
    std::vector<CallRef> calls;
    calls.reserve(crowds.size());
    for (const Processes& crowd : crowds) calls.push_back(evidence.blocking_collective(crowd.front()));
    if (calls.size() < 2 || calls.size() > threshold::most_awaited || std::ranges::count(calls, CallRef{}) > 0)
        return {};
    // A program that orders its own calls may have got the order wrong on either side.
    if (std::ranges::all_of(calls, [&](CallRef call) { return path_of(evidence.trace, call).entries.empty(); }))
        return {};
    const auto is_habit = [&](CallRef call) { return keeps_its_habit(evidence, call); };
    if (std::ranges::count_if(calls, is_habit) == 1) return {*std::ranges::find_if(calls, is_habit), true};
    // Only a member can have gone past a call.
    const auto outvotes = [&](CallRef call, CallRef other) {
        const CommId comm = evidence.trace.context(other).comm;
        if (comm == no_id) return false;
        const std::vector<Member>& members = evidence.trace.comms[comm].members;
        return 2 * std::ranges::count_if(
                       members,
                       [&](const Member& member) {
                           const CallRef theirs =
                               member.process == no_id ? CallRef{} : evidence.blocking_collective(member.process);
                           return theirs && evidence.likenesses.of(theirs).place == evidence.likenesses.of(call).place;
                       }) >
               std::ssize(members);
    };
    for (const CallRef call : calls) {
        if (std::ranges::all_of(calls, [&](CallRef other) { return other == call || outvotes(call, other); }))
            return {call, false};
    }
    return {};
}

Ranks bystanders_of(const Evidence& evidence, const Finding& finding) {
    Processes bystanders;
    for (ProcessId id = 0; id < evidence.trace.processes.size(); ++id) {
        const Process& process = evidence.trace.processes[id];
        const Standing& standing = evidence.standing(id);
        if (!standing.stuck || standing.in_cycle || process.world != finding.world) continue;
        if (!std::ranges::binary_search(finding.suspects, process.rank)) bystanders.push_back(id);
    }
    return ranks_of(evidence.trace, bystanders);
}

// A wait for any of several ranks is part of a cycle only because those that have failed can no longer end it.
void mark_lost_peers(const Evidence& evidence, const Processes& processes, Case& found) {
    if (std::ranges::none_of(processes, [&](ProcessId id) { return evidence.standing(id).any; })) return;
    for (ProcessId id = 0; id < evidence.trace.processes.size(); ++id) {
        if (ended_badly(evidence.fate(id)) && !evidence.standing(id).blocked &&
            evidence.trace.processes[id].world == found.finding.world && !std::ranges::binary_search(processes, id))
            found.marks.push_back({id});
    }
}

Case deadlock_of(const Evidence& evidence, const Processes& processes) {
    CallRef collective;
    for (size_t index = 0; index < processes.size() && !collective; ++index)
        collective = evidence.blocking_collective(processes[index]);
    const bool unproven = evidence.standing(processes.front()).in_unproven_cycle();
    const Charge charge{Kind::deadlock, unproven ? Severity::warning : Severity::error};
    Case found = collective ? case_of_call(evidence, charge, collective) : case_of_run(charge, {});
    found.fallout = Fallout::on_its_ranks;
    for (const ProcessId id : processes) {
        const int64_t seen_ns = evidence.trace.processes[id].last_seen_ns + evidence.analysis.clocks[id].offset_ns;
        found.time_ns = std::max(found.time_ns, seen_ns);
        found.marks.push_back({id, evidence.blocking_collective(id).index});
    }
    std::vector<Processes> crowds = group_by_place(evidence, processes);
    found.finding.world = evidence.trace.processes[processes.front()].world;
    mark_lost_peers(evidence, processes, found);
    found.finding.suspects = suspects_among(evidence, processes, crowds);
    const UsualCall usual = usual_call_among(evidence, crowds);
    Processes strays = processes;
    std::erase_if(strays, [&](ProcessId id) {
        return !usual.call || evidence.likenesses.of(evidence.blocking_collective(id)).place ==
                                  evidence.likenesses.of(usual.call).place;
    });
    const bool narrows =
        !strays.empty() && std::ranges::includes(found.finding.suspects, ranks_of(evidence.trace, strays));
    if (narrows) found.finding.suspects = ranks_of(evidence.trace, strays);
    found.particulars = Deadlock{std::move(crowds), bystanders_of(evidence, found.finding),
                                 narrows && usual.by_habit ? usual.call : CallRef{}};
    return found;
}

// Those who hang in a collective may have come there by other calls than the absent ones made.
std::optional<Case> parting_before(const Evidence& evidence, CallRef call) {
    const CommId id = call ? evidence.trace.context(call).comm : no_id;
    if (id == no_id || !evidence.trace.comms[id].matchable) return std::nullopt;
    const Alignment& alignment = evidence.analysis.alignments[id];
    const uint32_t column = alignment.column_of(evidence.trace, call);
    if (column == no_id || column == 0) return std::nullopt;
    std::set<uint64_t> places_tried;
    const std::vector<CallRef> calls = alignment.calls_at(evidence.trace, column);
    for (uint32_t member = 0; member < calls.size(); ++member) {
        const CallRef last = calls[member] ? CallRef{} : alignment.call_at(evidence.trace, member, column - 1);
        if (!last || !places_tried.insert(evidence.likenesses.of(last).place).second) continue;
        const uint32_t parted = parted_for_good(evidence, id, column, evidence.trace.context(call).member, member);
        if (parted == column) continue;
        const Members strays =
            strays_in(evidence, evidence.trace.comms[id], alignment.calls_at(evidence.trace, parted), true);
        Case found =
            case_of_parting(evidence, Severity::error, id, parted, strays, {DifferentCalls::Trouble::hang, {call}});
        found.fallout = Fallout::on_its_ranks;
        return found;
    }
    return std::nullopt;
}

}  // namespace

void check_deadlocks(const Evidence& evidence, Casebook& book) {
    size_t cases = 0;
    for (const auto& [key, processes] : find_deadlocks(evidence)) {
        if (++cases > threshold::most_outcomes) return;
        Case deadlock = deadlock_of(evidence, processes);
        for (const Processes& crowd : std::get<Deadlock>(deadlock.particulars).crowds) {
            std::optional<Case> parting = parting_before(evidence, evidence.blocking_collective(crowd.front()));
            if (!parting || !deadlock.proven) continue;
            book.add(std::move(*parting));
            break;
        }
        book.add(std::move(deadlock));
    }
}

}  // namespace lockstep
