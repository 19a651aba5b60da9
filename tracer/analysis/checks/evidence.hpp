#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "analysis/analysis.hpp"
#include "analysis/checker/state.hpp"
#include "analysis/matching/aligner.hpp"

namespace lockstep {

// All that the checks read.
struct Evidence {
    const Trace& trace;
    const Analysis& analysis;  // complete but for the findings
    const Likenesses& likenesses;
    const std::vector<Matching>& matchings;  // by CommId
    const CheckerState& state;               // what came before these calls

    [[nodiscard]] const Process& process(CallRef call) const { return trace.processes[call.process]; }
    [[nodiscard]] const Standing& standing(ProcessId id) const { return analysis.waits[id]; }
    [[nodiscard]] Fate fate(ProcessId id) const { return standing(id).fate; }
    [[nodiscard]] bool any_process(Fate wanted) const {
        return std::ranges::count(analysis.waits, wanted, &Standing::fate) > 0;
    }
    // The collective that a process is blocked in or waits on, as opposed to its last one before a point-to-point call.
    [[nodiscard]] CallRef blocking_collective(ProcessId id) const {
        const CallRef call = standing(id).call;
        const bool waits = standing(id).queued || (call && (!trace.exit_ns(call) || error(call)));
        return standing(id).blocked && waits ? call : CallRef{};
    }
    // Whether two calls come from one place, and have the same gist.
    [[nodiscard]] bool look_alike(CallRef one, CallRef other) const {
        return one && other && likenesses.of(one).gist == likenesses.of(other).gist &&
               likenesses.of(one).place == likenesses.of(other).place;
    }
    // On the corrected clock.
    [[nodiscard]] int64_t entered_ns(CallRef call) const {
        return trace.enter_ns(call) + analysis.clocks[call.process].offset_ns;
    }
    // How long, at the least, a process was still seen after a time on another's clock. Negative if it may not have
    // been.
    [[nodiscard]] int64_t seen_after_ns(ProcessId seen, ProcessId other, int64_t others_time_ns) const {
        const ClockCorrection& own = analysis.clocks[seen];
        const ClockCorrection& theirs = analysis.clocks[other];
        const bool one_clock = trace.processes[seen].clock == trace.processes[other].clock;
        return trace.processes[seen].last_seen_ns + own.offset_ns - (others_time_ns + theirs.offset_ns) -
               (one_clock ? 0 : own.error_ns + theirs.error_ns);
    }
    [[nodiscard]] const CallError* error(CallRef call) const {
        const CallDetail* const detail = trace.detail(call);
        return detail && detail->error ? &*detail->error : nullptr;
    }
};

}  // namespace lockstep
