#include "analysis/checks/case.hpp"

#include <algorithm>

#include "analysis/unwinding.hpp"

namespace lockstep {

Case case_of_call(const Evidence& evidence, Charge charge, CallRef call, Particulars particulars) {
    const Trace& trace = evidence.trace;
    Case found = case_of_run(charge, std::move(particulars));
    Finding& finding = found.finding;
    finding.world = evidence.process(call).world;
    finding.comm = trace.context(call).comm;
    finding.seq = trace.seq(call);
    if (finding.comm != no_id) finding.column = evidence.analysis.alignments[finding.comm].column_of(trace, call);
    finding.call = call;
    finding.op = op_name(trace.fingerprint(call).op, trace.fingerprint(call).form);
    found.time_ns = evidence.entered_ns(call);
    return found;
}

Case case_of_run(Charge charge, Particulars particulars) {
    return {.finding = {.kind = charge.kind, .severity = charge.severity},
            .particulars = std::move(particulars),
            .proven = charge.severity == Severity::error};
}

void add_column(const Evidence& evidence, Case& found, std::span<const int32_t> suspects) {
    Finding& finding = found.finding;
    if (finding.column == no_id) return add_suspect(evidence, found, finding.call);
    const Comm& comm = evidence.trace.comms[finding.comm];
    const Alignment& alignment = evidence.analysis.alignments[finding.comm];
    finding.suspects = world_ranks(comm, suspects);
    found.column_suspects.emplace(suspects.begin(), suspects.end());
    for (uint32_t member = 0; member < comm.members.size(); ++member) {
        if (comm.members[member].process == no_id) continue;
        const CallRef next = alignment.call_from(evidence.trace, member, finding.column);
        const bool absent = !alignment.call_at(evidence.trace, member, finding.column);
        found.marks.push_back({comm.members[member].process, next.index, absent});
    }
}

void add_suspect(const Evidence& evidence, Case& found, CallRef call) {
    Ranks& suspects = found.finding.suspects;
    const int32_t rank = evidence.trace.rank(call);
    const auto at = std::ranges::lower_bound(suspects, rank);
    if (at != suspects.end() && *at == rank) return;
    suspects.insert(at, rank);
    found.suspect_calls.push_back(call);
    found.marks.push_back({call.process, call.index});
}

bool had_trouble(const Evidence& evidence, const Comm& comm, std::span<const int32_t> members) {
    return std::ranges::any_of(members, [&](int32_t member) {
        const ProcessId process = comm.members[member].process;
        return ended_badly(evidence.fate(process)) ||
               std::ranges::any_of(evidence.trace.processes[process].details,
                                   [](const auto& entry) { return entry.second.error.has_value(); });
    });
}

const CallError* error_of_wait(const Evidence& evidence, ProcessId process) {
    if (const MessageRef message = abandoned_message(evidence.trace, process))
        return evidence.trace.messages->error(message);
    const CallRef call = evidence.blocking_collective(process);
    return call ? evidence.error(call) : nullptr;
}

Ranks world_ranks(const Comm& comm, std::span<const int32_t> members) {
    Ranks ranks;
    for (const int32_t member : members) ranks.push_back(comm.members[member].world_rank);
    std::ranges::sort(ranks);
    ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
    return ranks;
}

Ranks ranks_of(const Trace& trace, std::span<const ProcessId> processes) {
    Ranks ranks;
    for (const ProcessId process : processes) ranks.push_back(trace.processes[process].rank);
    std::ranges::sort(ranks);
    return ranks;
}

Members members_of(const Trace& trace, std::span<const CallRef> calls) {
    Members members;
    for (const CallRef call : calls) members.push_back(static_cast<int32_t>(trace.context(call).member));
    std::ranges::sort(members);
    return members;
}

}  // namespace lockstep
