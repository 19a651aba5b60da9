#include <algorithm>
#include <map>
#include <string_view>

#include "analysis/checks/checks.hpp"
#include "analysis/checks/parting.hpp"
#include "analysis/thresholds.hpp"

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

// The processes of each cycle, and each process that has left with those that wait for it.
std::map<uint32_t, Processes> find_deadlocks(const Evidence& evidence) {
    std::map<uint32_t, Processes> deadlocks;
    for (ProcessId id = 0; id < evidence.trace.processes.size(); ++id) {
        const Standing& standing = evidence.standing(id);
        if (standing.in_cycle) deadlocks[standing.cycle].push_back(id);
        if (!is_stuck_on_a_message(evidence, id)) continue;
        for (const ProcessId peer : standing.waits_for) {
            if (!has_left_for_good(evidence, peer, id)) continue;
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

Case deadlock_of(const Evidence& evidence, const Processes& processes) {
    CallRef collective;
    for (size_t index = 0; index < processes.size() && !collective; ++index)
        collective = evidence.blocking_collective(processes[index]);
    Case found = collective ? case_of_call(evidence, {Kind::deadlock}, collective) : case_of_run({Kind::deadlock}, {});
    found.fallout = Fallout::on_its_ranks;
    for (const ProcessId id : processes) {
        const int64_t seen_ns = evidence.trace.processes[id].last_seen_ns + evidence.analysis.clocks[id].offset_ns;
        found.time_ns = std::max(found.time_ns, seen_ns);
        found.marks.push_back({id, evidence.blocking_collective(id).index});
    }
    std::vector<Processes> crowds = group_by_place(evidence, processes);
    found.finding.world = evidence.trace.processes[processes.front()].world;
    found.finding.suspects = suspects_among(evidence, processes, crowds);
    found.particulars = Deadlock{std::move(crowds), bystanders_of(evidence, found.finding)};
    return found;
}

// Those in the deadlock's collective may have come there by other calls than the absent ones made.
std::optional<Case> parting_before(const Evidence& evidence, const Finding& deadlock) {
    if (deadlock.column == no_id) return std::nullopt;
    const Comm& comm = evidence.trace.comms[deadlock.comm];
    const Alignment& alignment = evidence.analysis.alignments[deadlock.comm];
    const std::vector<CallRef> calls = alignment.calls_at(evidence.trace, deadlock.column);
    const auto absent = std::ranges::find(calls, CallRef{});
    if (absent == calls.end() || !comm.matchable) return std::nullopt;
    const uint32_t parted = parted_for_good(evidence, deadlock.comm, deadlock.column,
                                            evidence.trace.context(deadlock.call).member, absent - calls.begin());
    if (parted == deadlock.column) return std::nullopt;
    const Members strays = strays_in(evidence, comm, alignment.calls_at(evidence.trace, parted), true);
    Case found = case_of_parting(evidence, Severity::error, deadlock.comm, parted, strays,
                                 {DifferentCalls::Trouble::hang, deadlock.call});
    found.fallout = Fallout::on_its_ranks;
    return found;
}

}  // namespace

void check_deadlocks(const Evidence& evidence, Casebook& book) {
    size_t cases = 0;
    for (const auto& [key, processes] : find_deadlocks(evidence)) {
        if (++cases > threshold::most_outcomes) return;
        Case deadlock = deadlock_of(evidence, processes);
        if (std::optional<Case> parting = parting_before(evidence, deadlock.finding)) book.add(std::move(*parting));
        book.add(std::move(deadlock));
    }
}

}  // namespace lockstep
