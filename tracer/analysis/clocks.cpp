#include "analysis/clocks.hpp"

#include <algorithm>
#include <cstdlib>
#include <unordered_map>

#include "analysis/device_queue.hpp"
#include "analysis/thresholds.hpp"

namespace lockstep {
namespace {

using Solved = std::unordered_map<uint64_t, ClockCorrection>;

bool synchronised(const Trace& trace, CallRef call) {
    if (!call || !trace.exit_ns(call)) return false;
    const Process& process = trace.processes[call.process];
    const CallDetail* const detail = trace.detail(call);
    return synchronises(trace.fingerprint(call)) && trace.shows_completion(call) && process.exits_known &&
           process.times_known && !(detail && detail->error);
}

// Ties this communicator's clocks to one that is already solved. Returns whether that solved any.
bool solve_through(const Trace& trace, const Comm& comm, const Alignment& alignment, const Matching& matching,
                   Solved& solved) {
    const auto clock_solved = [&](const Member& member) {
        return solved.contains(trace.processes[member.process].clock);
    };
    const auto known = std::ranges::find_if(
        comm.members, [&](const Member& member) { return member.process != no_id && clock_solved(member); });
    std::vector<uint32_t> open;
    for (uint32_t member = 0; member < comm.members.size(); ++member) {
        if (comm.members[member].process != no_id && !clock_solved(comm.members[member])) open.push_back(member);
    }
    if (known == comm.members.end() || open.empty() || comm.first_group_size > 0) return false;

    std::unordered_map<uint64_t, OffsetBounds> by_clock;
    for (ColumnReader reader{comm, alignment, NumberSet{0, matching.clean_columns} - matching.unsure}; reader.next();) {
        const CallRef anchor = reader.calls()[known - comm.members.begin()];
        if (!synchronised(trace, anchor)) continue;
        for (const uint32_t member : open) {
            const CallRef call = reader.calls()[member];
            if (!synchronised(trace, call)) continue;
            by_clock[trace.processes[call.process].clock].narrow({begun_ns(trace, anchor), *trace.exit_ns(anchor)},
                                                                 {begun_ns(trace, call), *trace.exit_ns(call)});
        }
    }
    const ClockCorrection base = solved.at(trace.processes[known->process].clock);
    for (const auto& [clock, bounds] : by_clock) solved[clock] = bounds.correction_from(base);
    return !by_clock.empty();
}

}  // namespace

bool synchronises(const Fingerprint& call) {
    return info(call.op).synchronises && call.form != Form::persistent_init &&
           (call.op == Op::barrier || (call.primary() && call.primary()->bytes() > 0));
}

void OffsetBounds::narrow(Span other, Span own) {
    lower_ = std::max(lower_, other.begun_ns - own.exit_ns);
    upper_ = std::min(upper_, other.exit_ns - own.begun_ns);
}

ClockCorrection OffsetBounds::correction_from(ClockCorrection of_other) const {
    // Drift makes the bounds cross, and then their distance measures it.
    const int64_t half_width = (upper_ - lower_) / 2;
    return {of_other.offset_ns + lower_ + half_width, of_other.error_ns + std::abs(half_width) + 1};
}

std::vector<ClockCorrection> align_clocks(const Trace& trace, const std::vector<Alignment>& alignments,
                                          const std::vector<Matching>& matchings) {
    if (trace.processes.empty()) return {};
    Solved solved{{trace.processes.front().clock, {}}};
    for (bool progress = true; progress;) {
        progress = false;
        for (CommId comm = 0; comm < trace.comms.size(); ++comm) {
            progress |= solve_through(trace, trace.comms[comm], alignments[comm], matchings[comm], solved);
        }
    }
    std::vector<ClockCorrection> corrections;
    for (const Process& process : trace.processes) {
        const auto found = solved.find(process.clock);
        corrections.push_back(found == solved.end() ? ClockCorrection{0, threshold::wall_clock_error_ns}
                                                    : found->second);
    }
    return corrections;
}

}  // namespace lockstep
