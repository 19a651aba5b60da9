#include "analysis/checks/missing_gradients.hpp"

#include <algorithm>

#include "analysis/thresholds.hpp"
#include "analysis/unwinding.hpp"

namespace lockstep {
namespace {

bool carries_any_of(const Trace& trace, CallRef call, const Observation& missing) {
    const Subject* const subject = trace.fingerprint(call).subject.get();
    return subject && std::ranges::find_first_of(subject->parameters, missing.names) != subject->parameters.end();
}

// Null unless the pass ended shortly before the mark, and the gradients have not been sent since.
const Observation* missing_at(const Trace& trace, const Mark& mark) {
    const Process& process = trace.processes[mark.process];
    const Observation* const missing = missing_gradients_of(process);
    if (!missing) return nullptr;
    const CallNumber number = mark.index < process.calls.size()
                                  ? process.number_of(mark.index)
                                  : process.calls.size() + process.calls_left_out + process.calls_dropped;
    if (number < missing->next_call || number - missing->next_call > threshold::most_calls_while_unwinding)
        return nullptr;
    for (CallNumber since = missing->next_call; since <= number; ++since) {
        const CallRef call{mark.process, process.index_of(since)};
        if (call.index != no_id && carries_any_of(trace, call, *missing)) return nullptr;
    }
    return missing;
}

// The call of another process that waits for those gradients.
CallRef bucket_awaiting(const Evidence& evidence, const Case& found, const Observation& missing) {
    for (const Mark& mark : found.marks) {
        const CallRef call{mark.process, mark.index};
        const bool is_call = !mark.absent && mark.index < evidence.trace.processes[mark.process].calls.size();
        if (is_call && carries_any_of(evidence.trace, call, missing)) return call;
    }
    return {};
}

// DDP raises this at its next forward pass.
bool may_be_ddps_complaint(const Evidence& evidence, const Case& found, ProcessId id) {
    const Process& process = evidence.trace.processes[id];
    const Failure* const failure = failure_of(process);
    return found.finding.kind == Kind::rank_failed && failure && failure->what == "RuntimeError" &&
           std::ranges::binary_search(found.finding.suspects, process.rank);
}

// Whatever call met the bucket, the fault is that the bucket's own was left out.
void turn_into_absence(const Evidence& evidence, Case& found, CallRef bucket) {
    const Trace& trace = evidence.trace;
    const Comm& comm = trace.comms[found.finding.comm];
    Absence absence{.column = found.finding.column};
    const std::vector<CallRef> calls = evidence.analysis.alignments[found.finding.comm].calls_at(trace, absence.column);
    for (int32_t member = 0; member < comm.size(); ++member) {
        if (std::ranges::count(found.without_gradients, comm.members[member].process) > 0) {
            absence.lacking.push_back(member);
        } else if (calls[member]) {
            absence.having.push_back(member);
        }
    }
    if (absence.lacking.empty() || absence.having.empty()) return;
    Case skipped = case_of_call(evidence, {Kind::missing_rank}, bucket, absence);
    add_column(evidence, skipped, absence.lacking);
    skipped.without_gradients = std::move(found.without_gradients);
    skipped.fallout = found.fallout;
    found = std::move(skipped);
}

}  // namespace

const Observation* missing_gradients_of(const Process& process) {
    const auto latest = std::find_if(process.observations.rbegin(), process.observations.rend(),
                                     [](const Observation& seen) { return seen.kind == ObservationKind::no_gradient; });
    return latest == process.observations.rend() || latest->names.empty() ? nullptr : &*latest;
}

void explain_by_missing_gradients(const Evidence& evidence, Case& found) {
    const KindTraits& traits = traits_of(found.finding.kind);
    if (!traits.is_outcome && !traits.breaks_order && !traits.rows_should_agree) return;
    CallRef bucket;
    for (const Mark& mark : found.marks) {
        const Observation* const missing = missing_at(evidence.trace, mark);
        const CallRef awaiting = missing ? bucket_awaiting(evidence, found, *missing) : CallRef{};
        if (awaiting) bucket = awaiting;
        if (awaiting || (missing && may_be_ddps_complaint(evidence, found, mark.process)))
            found.without_gradients.push_back(mark.process);
    }
    if (!bucket) return;
    if (found.finding.kind == Kind::deadlock)
        found.finding.suspects = ranks_of(evidence.trace, found.without_gradients);
    if (found.column_suspects && !traits.is_outcome) turn_into_absence(evidence, found, bucket);
}

}  // namespace lockstep
