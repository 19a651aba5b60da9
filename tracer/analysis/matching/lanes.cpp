#include "analysis/matching/lanes.hpp"

#include <algorithm>

#include "analysis/matching/likeness.hpp"
#include "analysis/thresholds.hpp"
#include "analysis/unwinding.hpp"
#include "model/back_ends.hpp"

namespace lockstep {
namespace {

bool closes(const Trace& trace, CallRef call) { return info(trace.fingerprint(call).op).family == Family::closing; }

bool has_composites(const Trace& trace, const Member& member) {
    if (member.calls.consecutive() && member.parts.empty()) return false;
    return std::ranges::any_of(member.calls.calls(), [&](CallIndex call) {
        return trace.context({member.process, call}).nesting == Nesting::composite;
    });
}

// Calls that a log merely counts stand at the ends of a lane. They would fit any shift.
bool has_counted_calls(const Trace& trace, const Member& member) {
    const auto is_unknown = [&](CallIndex call) { return trace.fingerprint({member.process, call}).op == Op::unknown; };
    return !member.calls.empty() &&
           (is_unknown(member.calls.calls().front()) || is_unknown(member.calls.calls().back()));
}

// Clean-up code may make calls from inside MPI_Finalize, and then it is a call like any other.
bool calls_follow_finalize(const Trace& trace, const Member& member) {
    const std::span<const CallIndex> calls = member.calls.calls();
    if (calls.size() < 2) return false;
    const auto earlier =
        calls.first(calls.size() - 1).last(std::min<size_t>(calls.size() - 1, threshold::most_calls_inside_finalize));
    return std::ranges::any_of(earlier, [&](CallIndex call) { return closes(trace, {member.process, call}); });
}

// Where numbers count the calls, a jump shows a loss. Elsewhere any of the process's losses may have struck the lane.
std::vector<uint32_t> losses_in(const Process& process, const Lane& lane, bool composites, uint32_t settled) {
    const bool numbers_tell = !composites && lane.rising();
    std::vector<uint32_t> positions = numbers_tell ? lane.jumps() : std::vector<uint32_t>{};
    if (!lane.empty() && lane.seq_at(0) > 0) positions.push_back(0);
    for (const CallIndex next_call : process.losses) {
        const auto position = std::ranges::lower_bound(lane.calls(), next_call) - lane.calls().begin();
        if (!numbers_tell || position == lane.size()) positions.push_back(static_cast<uint32_t>(position));
    }
    std::erase_if(positions, [&](uint32_t position) { return position < settled; });
    std::ranges::sort(positions);
    positions.erase(std::unique(positions.begin(), positions.end()), positions.end());
    return positions;
}

}  // namespace

bool has_gap(const Process& process, GapKind kind) { return std::ranges::count(process.gaps, kind, &Gap::kind) > 0; }

bool finalizing(const Trace& trace, ProcessId process) {
    const CallLog& calls = trace.processes[process].calls;
    return !calls.empty() && trace.fingerprint({process, calls.size() - 1}).op == Op::finalize;
}

// The hooks record the join as a barrier on the comm's parent.
bool has_joined(const Trace& trace, const Comm& comm, size_t member) {
    if (comm.kind != CommKind::process_set || comm.parent == no_id) return false;
    const std::vector<Member>& members = trace.comms[comm.parent].members;
    if (member >= members.size() || members[member].calls.empty()) return false;
    return trace.fingerprint({members[member].process, members[member].calls.calls().back()}).op == Op::barrier;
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

LaneLayout lay_out_lanes(const Trace& trace, const Comm& comm, std::span<const uint32_t> settled) {
    const auto any_member = [&](auto holds) { return std::ranges::any_of(comm.members, holds); };
    const bool closings_last = !any_member([&](const Member& member) { return calls_follow_finalize(trace, member); });
    LaneLayout layout;
    layout.composites = any_member([&](const Member& member) { return has_composites(trace, member); });
    layout.imported = any_member(
        [&](const Member& member) { return member.process != no_id && trace.processes[member.process].imported; });
    layout.by_seq = layout.imported && !layout.composites && any_member([&](const Member& member) {
                        return !member.calls.consecutive() || has_counted_calls(trace, member);
                    }) &&
                    !any_member([](const Member& member) { return !member.calls.rising(); });
    for (const Member& member : comm.members) {
        const uint32_t settled_calls = settled[layout.lanes.size()];
        LaneBounds& bounds = layout.lanes.emplace_back(LaneBounds{.complete = !comm.matchable});
        if (member.process == no_id) continue;
        const Process& process = trace.processes[member.process];
        const std::span<const CallIndex> calls = member.calls.calls();
        bounds.closing = closings_last && calls.size() > settled_calls && closes(trace, {member.process, calls.back()});
        bounds.length = member.calls.size() - (bounds.closing ? 1 : 0);
        if (const CallIndex unwinding = first_unwinding_call(trace, member.process); unwinding != no_id)
            bounds.meant = static_cast<uint32_t>(std::ranges::lower_bound(calls, unwinding) - calls.begin());
        bounds.losses = losses_in(process, member.calls, layout.composites, settled_calls);
        const bool end_lost = !process.losses.empty() && std::ranges::count(bounds.losses, bounds.length) > 0;
        std::erase_if(bounds.losses, [&](uint32_t position) { return position >= bounds.length; });
        bounds.witness = !end_lost && (bounds.closing || !has_gap(process, GapKind::cut_short));
        bounds.closed = bounds.witness && bounds.meant == no_id &&
                        (bounds.closing || process.ending.kind == EndKind::exited ||
                         (!outlives_mpi(comm.kind) && closings_last && finalizing(trace, member.process)));
        const bool freed = bounds.closing && trace.fingerprint({member.process, calls.back()}).op != Op::finalize;
        bounds.complete = freed || process.ending.kind != EndKind::running;
        if (has_joined(trace, comm, layout.lanes.size() - 1)) {
            bounds.complete = true;
            bounds.witness = bounds.closed = false;
        }
    }
    return layout;
}

}  // namespace lockstep
