#include "viewer/state/moment.hpp"

#include <algorithm>
#include <span>

#include "analysis/device_queue.hpp"

namespace lockstep::viewer {
namespace {

// Each rank's moment costs several cache misses, in every frame.
constexpr size_t largest_cast = 4096;
constexpr size_t most_suspects = 256;

std::span<const Blocked> waits_of(const Session& session, ProcessId process) {
    const Traffic* const traffic = session.status().snapshot.traffic.get();
    return traffic != nullptr ? traffic->processes[process].waits : std::span<const Blocked>{};
}

size_t begun_by(std::span<const Blocked> waits, int64_t time_ns) {
    return std::ranges::upper_bound(waits, time_ns, {}, &Blocked::from_ns) - waits.begin();
}

int64_t since_ns(const Run& run, ProcessId process, const Wait& wait) {
    return wait.since_ns + run.analysis.clocks[process].offset_ns;
}

Moment moment_among_calls(const Session& session, ProcessId process, CallIndex calls_entered) {
    const Run& run = session.run();
    const int64_t time_ns = session.playhead_ns;
    if (calls_entered == 0) return {.process = process, .since_ns = run.earliest_ns};
    CallRef latest{process, calls_entered - 1};
    // The calls that are queued behind the one that a device stands at have not begun.
    if (run.trace.followed(latest) && !has_started(run.trace, latest) && run.standing(process).queued) {
        const CallRef first = run.shown_call(run.standing(process).call);
        if (first && first.index < latest.index) latest = first;
    }
    const CallRef whole = run.trace.parent(latest);
    const CallRef call = whole ? whole : latest;
    const std::optional<int64_t> exit_ns = run.exit_ns(call);
    if (exit_ns ? time_ns >= *exit_ns : !run.trace.processes[process].exits_known)
        return {process, Activity::working, call, run.end_ns(call)};

    const int64_t enter_ns = run.enter_ns(call);
    const int64_t waited_ns = session.timing() != nullptr ? session.timing()->waited_until_ns(run, call) : enter_ns;
    const bool waits = !exit_ns || (waited_ns > enter_ns && time_ns <= waited_ns);
    return {process, waits ? Activity::waiting : Activity::transferring, call, enter_ns};
}

void add_messages(const Session& session, Moment& moment) {
    const int64_t time_ns = session.playhead_ns;
    for (const Wait& wait : session.run().open_waits(moment.process)) {
        const int64_t from_ns = since_ns(session.run(), moment.process, wait);
        if (from_ns > time_ns || std::ranges::count(wait.targets, WaitKind::collective, &WaitTarget::kind) > 0)
            continue;
        moment = {moment.process, Activity::blocked, moment.call, from_ns, nullptr, &wait};
        return;
    }
    const std::span<const Blocked> waits = waits_of(session, moment.process);
    const size_t begun = begun_by(waits, time_ns);
    if (begun == 0) return;
    const Blocked& wait = waits[begun - 1];
    // Merged waits have gaps between them.
    if (time_ns < wait.to_ns && 2 * wait.blocked_ns >= wait.to_ns - wait.from_ns) {
        moment = {moment.process, Activity::blocked, moment.call, wait.from_ns, &wait};
    } else if (moment.activity == Activity::working && wait.from_ns >= moment.since_ns) {
        moment.wait = &wait;
        moment.since_ns = std::min(wait.to_ns, time_ns);
    }
}

void add_ending(const Run& run, int64_t time_ns, Moment& moment) {
    const EndKind ending = run.trace.processes[moment.process].ending.kind;
    const bool is_in_call = moment.activity != Activity::working;
    if (ending == EndKind::running || !run.part.is_last() || (ending == EndKind::unknown && is_in_call)) return;
    const int64_t last_seen_ns = run.last_seen_ns(moment.process);
    // At the very end, a rank that died in a call is shown in that call.
    if (time_ns >= last_seen_ns + (is_in_call ? 1 : 0))
        moment = {moment.process, Activity::ended, moment.call, last_seen_ns};
}

}  // namespace

Cast::Cast(const Session& session)
    : stride{(std::max<size_t>(session.lanes().processes.size(), 1) - 1) / largest_cast + 1} {
    const Run& run = session.run();
    const Lanes& lanes = session.lanes();
    size_t passed = 0, suspects = 0;
    for (const ProcessId process : run.in_rank_order()) {
        if (lanes.lane_of[process] == no_id) continue;
        const bool is_suspect = run.blame[process] != 0 && lanes.pinned > 0 && suspects++ < most_suspects;
        if (passed++ % stride == 0 || is_suspect || process == session.selection().process)
            processes.push_back(process);
    }
}

std::vector<Moment> moments_of(const Session& session, const Cast& cast) {
    const Run& run = session.run();
    std::vector<Moment> moments;
    moments.reserve(cast.processes.size());
    CallIndex entered = 0;
    for (const ProcessId process : cast.processes) {
        entered = run.calls_entered(process, session.playhead_ns, entered);
        Moment& moment = moments.emplace_back(moment_among_calls(session, process, entered));
        if (run.message_count > 0) add_messages(session, moment);
        if (entered == run.trace.processes[process].calls.size()) add_ending(run, session.playhead_ns, moment);
    }
    return moments;
}

int64_t next_change_ns(const Session& session, int direction) {
    const Run& run = session.run();
    const int64_t now_ns = session.playhead_ns;
    int64_t nearest_ns = direction > 0 ? run.last_ns : run.earliest_ns;
    const auto consider = [&](int64_t time_ns) {
        if ((time_ns - now_ns) * direction > 0 && (nearest_ns - time_ns) * direction > 0) nearest_ns = time_ns;
    };
    // The last two that have begun, and the next.
    const auto around = [](size_t begun, size_t count, const auto& visit) {
        for (size_t index = begun - std::min<size_t>(begun, 2); index < std::min(begun + 1, count); ++index)
            visit(static_cast<uint32_t>(index));
    };
    CallIndex entered = 0;
    for (const ProcessId process : Cast{session}.processes) {
        entered = run.calls_entered(process, now_ns, entered);
        around(entered, run.trace.processes[process].calls.size(), [&](CallIndex index) {
            consider(run.enter_ns({process, index}));
            consider(run.end_ns({process, index}));
        });
        if (run.message_count == 0) continue;
        const std::span<const Blocked> waits = waits_of(session, process);
        around(begun_by(waits, now_ns), waits.size(), [&](uint32_t index) {
            consider(waits[index].from_ns);
            consider(waits[index].to_ns);
        });
        for (const Wait& wait : run.open_waits(process)) consider(since_ns(run, process, wait));
    }
    return nearest_ns;
}

}  // namespace lockstep::viewer
