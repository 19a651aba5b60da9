#include "viewer/state/moment.hpp"

namespace lockstep::viewer {

Moment moment_of(const Run& run, const Timing* timing, ProcessId process, int64_t time_ns, CallIndex hint) {
    Moment moment{.since_ns = run.earliest_ns, .calls_entered = run.calls_entered(process, time_ns, hint)};
    if (moment.calls_entered == 0) return moment;
    const CallRef latest{process, moment.calls_entered - 1};
    const CallRef whole = run.trace.parent(latest);
    moment.call = whole ? whole : latest;

    const Process& recorded = run.trace.processes[process];
    const std::optional<int64_t> exit_ns = run.exit_ns(moment.call);
    const bool inside = exit_ns ? time_ns < *exit_ns : recorded.exits_known;
    // At the very end, a rank that died in a call is shown in that call.
    if (moment.calls_entered == recorded.calls.size() && recorded.ending.kind != EndKind::running &&
        time_ns >= run.last_seen_ns(process) + (inside ? 1 : 0)) {
        moment.activity = Activity::ended;
        moment.since_ns = run.last_seen_ns(process);
    } else if (inside) {
        const bool waits = timing != nullptr && time_ns <= timing->waited_until_ns(run, moment.call) &&
                           timing->waited_until_ns(run, moment.call) > run.enter_ns(moment.call);
        moment.activity = waits ? Activity::waiting : Activity::transferring;
        moment.since_ns = run.enter_ns(moment.call);
    } else {
        moment.since_ns = run.end_ns(moment.call);
    }
    return moment;
}

}  // namespace lockstep::viewer
