#include <algorithm>
#include <csignal>
#include <map>

#include "analysis/checks/checks.hpp"
#include "analysis/thresholds.hpp"

namespace lockstep {
namespace {

// A library that loses a peer gives up, with abort() or with an error that blames no argument.
bool library_gave_up(const Evidence& evidence, CallRef call) {
    if (const CallError* const error = evidence.error(call)) return error->error_class == ErrorClass::other;
    const Ending ending = evidence.process(call).ending;
    return ending.kind == EndKind::crashed && ending.code == SIGABRT;
}

Death::Arguments arguments_in(const Evidence& evidence, const Finding& finding) {
    const Comm& comm = evidence.trace.comms[finding.comm];
    if (finding.column == no_id || !comm.matchable) return Death::Arguments::not_cleared;
    const std::vector<CallRef> calls =
        evidence.analysis.alignments[finding.comm].calls_at(evidence.trace, finding.column);
    if (Judge{evidence.trace, comm}.verdict(calls)) return Death::Arguments::not_cleared;
    return std::ranges::count(calls, CallRef{}) == 0 ? Death::Arguments::agree : Death::Arguments::agree_so_far;
}

Case death_in(const Evidence& evidence, std::vector<CallRef> calls) {
    // Whether the peers of a dead rank notice it before the launcher ends them is up to the scheduler.
    const auto gave_up = [&](CallRef call) { return library_gave_up(evidence, call); };
    if (!std::ranges::all_of(calls, gave_up)) std::erase_if(calls, gave_up);
    // MPI also aborts a rank when a peer is killed from outside.
    const CallError* const error = evidence.error(calls.front());
    const bool maybe_peer = error && error->error_class == ErrorClass::other && evidence.any_process(Fate::killed);
    Case found =
        case_of_call(evidence, {Kind::died_in_call, maybe_peer ? Severity::warning : Severity::error}, calls.front());
    found.fallout = Fallout::on_its_ranks;
    add_column(evidence, found, members_of(evidence.trace, calls));
    Death death{.arguments = arguments_in(evidence, found.finding)};
    for (const CallRef call : calls) death.processes.push_back(call.process);
    found.particulars = std::move(death);
    return found;
}

}  // namespace

void check_deaths(const Evidence& evidence, Casebook& book) {
    const Trace& trace = evidence.trace;
    std::map<std::pair<CommId, uint32_t>, std::vector<CallRef>> by_column;
    for (ProcessId id = 0; id < trace.processes.size(); ++id) {
        const CallRef call = evidence.blocking_collective(id);
        if (evidence.fate(id) != Fate::died || !call || trace.context(call).comm == no_id) continue;
        // Another thread, or an error handler, may have ended the process on purpose.
        const CallRef last{id, trace.processes[id].calls.size() - 1};
        if (trace.fingerprint(last).op == Op::abort && !evidence.error(call)) continue;
        const CommId comm = trace.context(call).comm;
        by_column[{comm, evidence.analysis.alignments[comm].column_of(trace, call)}].push_back(call);
    }
    size_t cases = 0;
    for (const auto& [column, calls] : by_column) {
        if (++cases <= threshold::most_outcomes) book.add(death_in(evidence, calls));
    }
}

void check_interruption(const Evidence& evidence, Casebook& book) {
    if (!evidence.any_process(Fate::killed)) return;
    Case found = case_of_run({Kind::died_in_call, Severity::note}, Interruption{});
    found.unless.error = true;
    book.add(std::move(found));
}

}  // namespace lockstep
