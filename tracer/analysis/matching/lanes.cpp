#include "analysis/matching/lanes.hpp"

#include <algorithm>

#include "analysis/matching/likeness.hpp"

namespace lockstep {
namespace {

bool closes(const Trace& trace, CallRef call) { return info(trace.fingerprint(call).op).family == Family::closing; }

bool has_composites(const Trace& trace, const Member& member) {
    if (member.calls.consecutive() && member.parts.empty()) return false;
    return std::ranges::any_of(member.calls.calls(), [&](CallIndex call) {
        return trace.context({member.process, call}).nesting == Nesting::composite;
    });
}

bool numbers_rise(const Lane& lane) {
    for (uint32_t position = 1; !lane.consecutive() && position < lane.size(); ++position) {
        if (lane.seq_at(position) <= lane.seq_at(position - 1)) return false;
    }
    return true;
}

// Clean-up code may make calls from inside MPI_Finalize, and then it is a call like any other.
bool calls_follow_finalize(const Trace& trace, const Member& member) {
    constexpr uint32_t most_such_calls = 256;
    const std::span<const CallIndex> calls = member.calls.calls();
    if (calls.size() < 2) return false;
    const auto earlier = calls.first(calls.size() - 1).last(std::min<size_t>(calls.size() - 1, most_such_calls));
    return std::ranges::any_of(earlier, [&](CallIndex call) { return closes(trace, {member.process, call}); });
}

// Lanes whose oldest calls were dropped start at different numbers. They are lined up at one that all have.
void line_up_starts(const Trace& trace, const Comm& comm, bool composites, LaneLayout& layout) {
    int64_t latest_start = 0;
    bool dropped = false;
    for (const Member& member : comm.members) {
        if (member.calls.empty()) continue;
        latest_start = std::max(latest_start, member.calls.seq_at(0));
        dropped |= has_gap(trace.processes[member.process], GapKind::history_dropped);
    }
    // Several composites can share a number, so only a change of number is a sure mark.
    const int64_t anchor = composites && dropped ? latest_start + 1 : latest_start;
    std::vector<uint32_t> before_anchor;
    bool exact = !composites;
    for (size_t member = 0; member < comm.members.size(); ++member) {
        const Lane& lane = comm.members[member].calls;
        LaneBounds& bounds = layout.lanes[member];
        uint32_t position = 0;
        while (position < bounds.length && lane.seq_at(position) < anchor) ++position;
        if (position > 0 && position == bounds.length && lane.seq_at(position - 1) + 1 < anchor) exact = false;
        before_anchor.push_back(position);
    }
    const uint32_t anchor_column = before_anchor.empty() ? 0 : std::ranges::max(before_anchor);
    for (size_t member = 0; member < comm.members.size(); ++member) {
        const bool has_calls = !comm.members[member].calls.empty();
        layout.lanes[member].first_column = has_calls ? anchor_column - before_anchor[member] : 0;
    }
    layout.first_sure_column = exact ? 0 : anchor_column;
}

}  // namespace

bool has_gap(const Process& process, GapKind kind) { return std::ranges::count(process.gaps, kind, &Gap::kind) > 0; }

bool finalizing(const Trace& trace, ProcessId process) {
    const CallLog& calls = trace.processes[process].calls;
    return !calls.empty() && trace.fingerprint({process, calls.size() - 1}).op == Op::finalize;
}

bool is_retried(const Trace& trace, CallRef call) {
    if (!call || trace.fingerprint(call).refusal == Refusal::none || trace.context(call).comm == no_id) return false;
    const Comm& comm = trace.comms[trace.context(call).comm];
    const Lane& lane = comm.members[trace.context(call).member].calls;
    const std::optional<uint32_t> position = lane.position_of_call(call.index);
    if (!position || *position + 1 == lane.size()) return false;
    const CallRef next{call.process, lane.calls()[*position + 1]};
    const Fingerprint& first = trace.fingerprint(call);
    const Fingerprint& second = trace.fingerprint(next);
    if (info(first.op).flow != info(second.op).flow || closes(trace, next)) return false;
    const Site* const site = trace.site(call);
    if (site && trace.site(next) && place_of(*site) != place_of(*trace.site(next))) return true;
    // On the same line it may be a loop's next round. Then the rank has no more calls than the others.
    return std::ranges::any_of(comm.members, [&](const Member& other) {
        return other.process != no_id && other.calls.size() < lane.size() && finalizing(trace, other.process);
    });
}

LaneLayout lay_out_lanes(const Trace& trace, const Comm& comm) {
    const auto any_member = [&](auto holds) { return std::ranges::any_of(comm.members, holds); };
    const bool composites = any_member([&](const Member& member) { return has_composites(trace, member); });
    const bool closings_last = !any_member([&](const Member& member) { return calls_follow_finalize(trace, member); });
    LaneLayout layout;
    layout.by_seq = !composites && any_member([](const Member& member) { return !member.calls.consecutive(); }) &&
                    !any_member([](const Member& member) { return !numbers_rise(member.calls); });
    for (const Member& member : comm.members) {
        LaneBounds& bounds = layout.lanes.emplace_back();
        if (member.process == no_id) continue;
        const Process& process = trace.processes[member.process];
        const std::span<const CallIndex> calls = member.calls.calls();
        bounds.closing = closings_last && !calls.empty() && closes(trace, {member.process, calls.back()});
        bounds.length = member.calls.size() - (bounds.closing ? 1 : 0);
        const bool all_dropped = calls.empty() && has_gap(process, GapKind::history_dropped);
        bounds.witness = !all_dropped && (bounds.closing || !has_gap(process, GapKind::cut_short));
        // PyTorch and NCCL outlive MPI.
        const bool of_mpi = comm.kind != CommKind::torch_group && comm.kind != CommKind::nccl;
        bounds.closed = bounds.witness && (bounds.closing || process.ending.kind == EndKind::exited ||
                                           (of_mpi && closings_last && finalizing(trace, member.process)));
    }
    if (!layout.by_seq) line_up_starts(trace, comm, composites, layout);
    return layout;
}

}  // namespace lockstep
