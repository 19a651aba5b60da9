// Calls that do not finish although nobody is known to be absent from them.
#include <algorithm>
#include <limits>
#include <map>

#include "analysis/checks/checks.hpp"
#include "analysis/checks/crossed_order.hpp"
#include "analysis/checks/logged.hpp"
#include "analysis/device_queue.hpp"
#include "analysis/thresholds.hpp"
#include "analysis/unwinding.hpp"
#include "analysis/whereabouts.hpp"

namespace lockstep {
namespace {

// A library also gives up when it loses a peer. A watchdog leaves no error on the call.
bool timed_out(const Evidence& evidence, CallRef call) {
    const Standing& standing = evidence.standing(call.process);
    const CallError* const error = evidence.error(call);
    return standing.gave_up && (standing.queued || !error || tells_of_timeout(error->text));
}

// For how long the calls were waited in side by side.
int64_t shared_wait_ns(const Evidence& evidence, const std::vector<CallRef>& calls) {
    int64_t since_ns = std::numeric_limits<int64_t>::min(), until_ns = std::numeric_limits<int64_t>::max();
    for (const CallRef call : calls) {
        const Standing& standing = evidence.standing(call.process);
        const int64_t end_ns = standing.until_ns + evidence.analysis.clocks[call.process].offset_ns;
        const int64_t begun = begun_ns(evidence.trace, call) + evidence.analysis.clocks[call.process].offset_ns;
        since_ns = std::max({since_ns, end_ns - standing.for_ns, begun});
        until_ns = std::min(until_ns, end_ns);
    }
    return calls.empty() ? 0 : until_ns - since_ns;
}

std::optional<Case> stuck_in(const Evidence& evidence, CommId id, uint32_t column, CallRef longest_waiter) {
    const Trace& trace = evidence.trace;
    const std::vector<CallRef> calls = evidence.analysis.alignments[id].calls_at(trace, column);
    if (std::ranges::count(calls, CallRef{}) > 0 || has_error(Judge{trace, trace.comms[id]}.verdict(calls))) return {};
    StuckCall stuck;
    std::vector<CallRef> waiting;
    bool left_unstarted = false;
    const bool any_started = std::ranges::any_of(calls, [&](CallRef call) { return has_started(trace, call); });
    for (int32_t member = 0; member < std::ssize(calls); ++member) {
        const CallRef call = calls[member];
        const Standing& standing = evidence.standing(call.process);
        const bool stands_here = evidence.blocking_collective(call.process) == call;
        if (ended_badly(standing.fate) && !(stands_here && (standing.queued || timed_out(evidence, call))) &&
            !(standing.gave_up && !stands_here))
            return {};
        if (trace.followed(call) && trace.exit_ns(call) && !evidence.error(call)) {
            stuck.finished.push_back(member);
            continue;
        }
        if (standing.fate == Fate::finished && trace.followed(call)) {
            if (!any_started) return {};
            stuck.silent.push_back(member);
            left_unstarted |= !has_started(trace, call);
            continue;
        }
        if (!stands_here && !(standing.queued && has_started(trace, call))) return {};
        const bool fell_silent =
            standing.for_ns < threshold::shortest_standstill_ns &&
            evidence.seen_after_ns(longest_waiter.process, call.process, evidence.process(call).last_seen_ns) >=
                threshold::shortest_standstill_ns;
        if (fell_silent) {
            stuck.silent.push_back(member);
            continue;
        }
        waiting.push_back(call);
        if (any_started && !has_started(trace, call)) stuck.not_started.push_back(member);
        if (stands_here && timed_out(evidence, call) && stuck.gave_up == no_id) stuck.gave_up = call.process;
    }
    stuck.for_ns = shared_wait_ns(evidence, waiting);
    if (stuck.for_ns < threshold::shortest_standstill_ns) return {};
    // A rank may exit before its finish is reported, so that proves nothing while another is still to start.
    const bool proven = stuck.gave_up != no_id || (left_unstarted && stuck.not_started.empty());
    Case found =
        case_of_call(evidence, {Kind::stuck_call, proven ? Severity::error : Severity::warning}, longest_waiter, stuck);
    add_column(evidence, found, stuck.silent.empty() ? stuck.not_started : stuck.silent);
    found.fallout = Fallout::on_its_ranks;
    return found;
}

// Files are slow for reasons of their own.
bool can_be_stuck(const Evidence& evidence, CallRef call) {
    const Trace& trace = evidence.trace;
    const CommId comm = trace.context(call).comm;
    const Standing& standing = evidence.standing(call.process);
    if (comm == no_id || !trace.comms[comm].matchable || standing.presumed || standing.fate == Fate::stopped)
        return false;
    return standing.queued || (info(trace.fingerprint(call).op).family == Family::data && trace.comms[comm].size() > 1);
}

void check_followed_calls(const Evidence& evidence, Casebook& book) {
    std::map<std::pair<CommId, uint32_t>, CallRef> longest_waiters;
    for (ProcessId id = 0; id < evidence.trace.processes.size(); ++id) {
        const CallRef call = evidence.blocking_collective(id);
        if (!call || !can_be_stuck(evidence, call)) continue;
        const CommId comm = evidence.trace.context(call).comm;
        const uint32_t column = evidence.analysis.alignments[comm].column_of(evidence.trace, call);
        if (column == no_id) continue;
        CallRef& longest = longest_waiters.try_emplace({comm, column}, call).first->second;
        if (evidence.standing(id).for_ns > evidence.standing(longest.process).for_ns) longest = call;
    }
    size_t cases = 0;
    for (const auto& [place, call] : longest_waiters) {
        std::optional<Case> found = stuck_in(evidence, place.first, place.second, call);
        if (found && ++cases <= threshold::most_outcomes) book.add(std::move(*found));
    }
}

// The processes of a world whose devices report nothing, and that may be held up by them.
struct Unseen {
    std::vector<ProcessId> processes;
    ProcessId gave_up = no_id;
    bool any_ahead = false;      // has long had a call queued that another has not
    bool any_elsewhere = false;  // is awaited, and its host was seen at other work
};

std::map<int32_t, Unseen> unseen_by_world(const Evidence& evidence) {
    std::map<int32_t, Unseen> worlds;
    for (ProcessId id = 0; id < evidence.trace.processes.size(); ++id) {
        const Standing& standing = evidence.standing(id);
        if (!standing.last_unseen || (standing.blocked && !standing.presumed)) continue;
        Unseen& unseen = worlds[evidence.trace.processes[id].world];
        unseen.processes.push_back(id);
        if (standing.gave_up && unseen.gave_up == no_id) unseen.gave_up = id;
        if (!standing.presumed || standing.for_ns < threshold::shortest_standstill_ns) continue;
        unseen.any_ahead = true;
        unseen.any_elsewhere |= std::ranges::any_of(standing.waits_for, [&](ProcessId other) {
            const Standing& awaited = evidence.standing(other);
            return !awaited.blocked && (!awaited.last_unseen || is_seen_apart_from_device(evidence.trace, other));
        });
    }
    return worlds;
}

Case crossing_of(const Evidence& evidence, const std::vector<CallRef>& cycle, ProcessId gave_up) {
    Case found = case_of_call(evidence, {gave_up != no_id ? Kind::deadlock : Kind::possible_deadlock}, cycle.front(),
                              CrossedOrder{.on_device = true, .gave_up = gave_up});
    for (const CallRef call : cycle) add_suspect(evidence, found, call);
    return found;
}

// With unequal queues, the rank that has queued the least bounds what can have finished.
Case standstill_of(const Evidence& evidence, const Unseen& unseen) {
    const auto behind =
        std::ranges::find_if(unseen.processes, [&](ProcessId id) { return !evidence.standing(id).presumed; });
    const ProcessId bound = behind == unseen.processes.end() ? unseen.processes.front() : *behind;
    const Charge charge{Kind::stuck_call, unseen.gave_up != no_id ? Severity::error : Severity::warning};
    Case found = case_of_call(evidence, charge, evidence.standing(bound).last_unseen,
                              UnseenStandstill{unseen.processes, unseen.gave_up, unseen.any_ahead});
    for (const ProcessId id : unseen.processes) found.marks.push_back({id, no_id});
    return found;
}

void check_unseen_calls(const Evidence& evidence, Casebook& book) {
    const auto is_held = [&](ProcessId id) { return is_inside_device_library(evidence.trace, id); };
    for (const auto& [world, unseen] : unseen_by_world(evidence)) {
        const bool stands_still = unseen.any_ahead || unseen.gave_up != no_id;
        const bool in_cycle =
            std::ranges::any_of(unseen.processes, [&](ProcessId id) { return evidence.standing(id).in_cycle; });
        if (in_cycle || unseen.any_elsewhere || !(stands_still || std::ranges::all_of(unseen.processes, is_held)))
            continue;
        const std::vector<CallRef> cycle = crossed_calls(evidence, Queues::are_one_stream);
        if (cycle.empty() && !stands_still) continue;
        Case found = cycle.empty() ? standstill_of(evidence, unseen) : crossing_of(evidence, cycle, unseen.gave_up);
        found.fallout = Fallout::on_its_ranks;
        found.unless.error_in_a_call = true;
        book.add(std::move(found));
    }
}

}  // namespace

void check_stuck_calls(const Evidence& evidence, Casebook& book) {
    if (!evidence.trace.source.empty()) return check_logged_end(evidence, book);
    check_followed_calls(evidence, book);
    check_unseen_calls(evidence, book);
}

}  // namespace lockstep
