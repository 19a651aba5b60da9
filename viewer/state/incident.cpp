#include "viewer/state/incident.hpp"

#include <algorithm>

#include "viewer/state/cause.hpp"

namespace lockstep::viewer {
namespace {

constexpr CallIndex calls_before = 5;
constexpr CallIndex calls_after = 4;

int64_t waited_until_ns(const Run& run, ProcessId process) {
    return run.standing(process).until_ns + run.analysis.clocks[process].offset_ns;
}

// Calls that are queued behind the one that it stands at do not count.
CallIndex last_call_of(const Run& run, ProcessId process) {
    const Standing& standing = run.standing(process);
    const CallRef call = standing.blocked && standing.call ? run.shown_call(standing.call) : CallRef{};
    return call ? call.index : run.trace.processes[process].calls.size() - 1;
}

}  // namespace

int64_t halt_ns(const Run& run) {
    int64_t time_ns = run.last_ns;
    for (const Crowd& crowd : run.crowds) {
        for (const ProcessId process : crowd.processes) {
            const Standing& standing = run.standing(process);
            if (standing.gave_up || (standing.blocked && might_have_gone_on(standing.fate))) {
                time_ns = std::min(time_ns, waited_until_ns(run, process) - 1);
            } else if (standing.fate == Fate::killed) {
                time_ns = std::min(time_ns, run.last_seen_ns(process) - 1);
            }
        }
    }
    return time_ns;
}

int64_t last_stop_ns(const Session& session) {
    const Run& run = session.run();
    int64_t time_ns = TimeSpan{}.from_ns;
    for (const ProcessId process : session.lanes().processes) {
        const Standing& standing = run.standing(process);
        if (standing.blocked) time_ns = std::max(time_ns, waited_until_ns(run, process) - standing.for_ns);
    }
    return time_ns;
}

std::optional<int64_t> silent_since_ns(const Session& session, ProcessId process) {
    const Run& run = session.run();
    const Traffic* const traffic = session.status().snapshot.traffic.get();
    if (!run.part.is_last() || !run.cause->halted || run.standing(process).blocked) return std::nullopt;
    if (run.message_count > 0 && traffic == nullptr) return std::nullopt;
    int64_t since_ns = std::max(run.earliest_ns, run.last_seen_ns(process) - run.standing(process).for_ns);
    if (traffic == nullptr) return since_ns;
    const Traffic::OfProcess& own = traffic->processes[process];
    if (!own.waits.empty()) since_ns = std::max(since_ns, own.waits.back().reach_ns);
    for (const std::vector<Exchange>* const messages : {&own.exchanges, &own.unmatched}) {
        if (!messages->empty()) since_ns = std::max(since_ns, messages->back().own.moment_ns());
    }
    return since_ns;
}

std::optional<TimeSpan> span_of_incident(const Session& session) {
    const Run& run = session.run();
    const Selection& selection = session.selection();
    const Finding* const finding = session.selected_finding();
    const bool is_fault = finding != nullptr && finding->severity != Severity::note;
    if (!selection.place && !(is_fault && selection.call)) return std::nullopt;
    const ProcessId process = selection.call ? selection.call.process : selection.process;
    if (run.trace.processes[process].calls.empty()) return std::nullopt;

    const CallIndex last = last_call_of(run, process);
    const CallIndex index = selection.call ? std::min(selection.call.index, last) : last;
    TimeSpan span{run.enter_ns({process, index - std::min(index, calls_before)}),
                  run.enter_ns({process, std::min(index + calls_after, last)})};
    if (run.first_ns <= run.enter_ns({process, index})) span.from_ns = std::max(span.from_ns, run.first_ns);
    if (index + calls_after < last || !run.part.is_last() || !run.cause->halted) return span;

    span.to_ns = std::max(span.to_ns, last_stop_ns(session));
    if (selection.place && !might_have_gone_on(run.standing(selection.process).fate))
        span.to_ns = std::max(span.to_ns, run.last_seen_ns(selection.process));
    return span;
}

}  // namespace lockstep::viewer
