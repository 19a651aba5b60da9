#include <algorithm>
#include <map>

#include "analysis/checks/checks.hpp"
#include "model/back_ends.hpp"
#include "model/text.hpp"

namespace lockstep {
namespace {

// A file that will not open is no fault of the program's, and neither is a peer's death.
bool blames_arguments(const Evidence& evidence, CallRef call, const CallError& error) {
    const Fingerprint& arguments = evidence.trace.fingerprint(call);
    const CallContext& context = evidence.trace.context(call);
    if (context.comm == no_id || context.nesting == Nesting::part) return false;
    if (arguments.op == Op::file_open || evidence.trace.comms[context.comm].kind == CommKind::file) return false;
    return error.error_class != ErrorClass::other || arguments.api == Api::corrected;
}

void check_failed_calls(const Evidence& evidence, Casebook& book, CommId id, uint32_t column,
                        const std::vector<CallRef>& failed) {
    const Trace& trace = evidence.trace;
    const std::vector<CallRef> met = evidence.analysis.alignments[id].calls_at(trace, column);
    Judge judge{trace, trace.comms[id]};
    if (has_error(judge.verdict(met))) return;
    const CallRef first = failed.front();
    if (back_end_of(trace.fingerprint(first)).may_refuse_operation && failed.size() == met.size()) return;

    // Libraries also report a truncation on some calls whose amounts agree. If that ended the rank, it died in the
    // call, which is another check's finding.
    const bool truncated = evidence.error(first)->error_class == ErrorClass::truncated;
    const bool amounts_agree = truncated && std::ranges::count(met, CallRef{}) == 0 && !trace.fingerprint(first).object;
    if (amounts_agree && evidence.standing(first.process).blocked && !trace.exit_ns(first)) return;

    const Members members = members_of(trace, failed);
    const Ranks ranks = world_ranks(trace.comms[id], members);
    const Charge charge{truncated ? Kind::count_mismatch : Kind::invalid_argument,
                        amounts_agree ? Severity::warning : Severity::error};
    Case* const found = book.open(charge, first, ranks);
    if (!found) return;
    found->particulars = LibraryError{ranks, amounts_agree};
    found->fallout = Fallout::on_its_ranks;
    add_column(evidence, *found, members);
}

// A call whose communicator is not valid is in no column, so no rule sees it.
void check_calls_on_bad_handles(const Evidence& evidence, Casebook& book) {
    const Trace& trace = evidence.trace;
    const auto is_bad = [&](const CallContext& context) {
        return context.comm == no_id && !trace.fingerprints[context.fingerprint].flaw.empty();
    };
    Gathering bad_calls{book};
    for (ProcessId id = 0; id < trace.processes.size(); ++id) {
        if (std::ranges::none_of(trace.processes[id].contexts, is_bad)) continue;
        for (CallRef call{id, 0}; call.index < trace.processes[id].calls.size(); ++call.index) {
            if (is_bad(trace.context(call))) bad_calls.add({Kind::invalid_argument}, call);
        }
    }
    bad_calls.close([&](Case& found) {
        found.particulars = BrokenRule{
            sentence(ranks_text(found.finding.suspects) + " passed " + trace.fingerprint(found.finding.call).flaw)};
    });
}

}  // namespace

void check_library_errors(const Evidence& evidence, Casebook& book) {
    const Trace& trace = evidence.trace;
    check_calls_on_bad_handles(evidence, book);
    std::map<std::pair<CommId, uint32_t>, std::vector<CallRef>> by_column;
    for (ProcessId process = 0; process < trace.processes.size(); ++process) {
        for (const auto& [index, detail] : trace.processes[process].details) {
            const CallRef call{process, index};
            if (!detail.error || !blames_arguments(evidence, call, *detail.error)) continue;
            const CommId comm = trace.context(call).comm;
            by_column[{comm, evidence.analysis.alignments[comm].column_of(trace, call)}].push_back(call);
        }
    }
    for (const auto& [column, calls] : by_column)
        check_failed_calls(evidence, book, column.first, column.second, calls);
}

}  // namespace lockstep
