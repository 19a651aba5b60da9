#include <algorithm>
#include <map>

#include "analysis/checks/checks.hpp"
#include "model/back_ends.hpp"
#include "model/text.hpp"
#include "rules/own_arguments.hpp"

namespace lockstep {
namespace {

// A file that will not open is no fault of the program's, and neither is a peer's death.
bool blames_arguments(const Evidence& evidence, CallRef call, const CallError& error) {
    const Fingerprint& arguments = evidence.trace.fingerprint(call);
    const CallContext& context = evidence.trace.context(call);
    if (context.comm == no_id || context.nesting == Nesting::part || evidence.process(call).imported) return false;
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

// For what is rare: most processes have no such context, and then their calls need no look.
void for_each_call_with(const Trace& trace, const auto& holds_for_context, const auto& visit) {
    for (ProcessId id = 0; id < trace.processes.size(); ++id) {
        if (std::ranges::none_of(trace.processes[id].contexts, holds_for_context)) continue;
        for (CallRef call{id, 0}; call.index < trace.processes[id].calls.size(); ++call.index) {
            if (holds_for_context(trace.context(call))) visit(call);
        }
    }
}

// Past 4 GiB, mpi4py 3's sum of the pickles' lengths is positive again. It raises no error, and only the displacements
// of the call that it then makes show the overflow.
void check_parts_of_object_calls(const Evidence& evidence, Casebook& book) {
    const Trace& trace = evidence.trace;
    const auto overflows = [&](const CallContext& context) {
        if (context.nesting != Nesting::part || context.comm == no_id) return false;
        const Fingerprint& part = trace.fingerprints[context.fingerprint];
        const std::optional<OwnFault> fault =
            check_own_arguments(part, seat_of(trace.comms[context.comm], context.member));
        return fault && fault->kind == Kind::count_overflow;
    };
    Gathering overflowed{book};
    for_each_call_with(trace, overflows, [&](CallRef part) {
        const CallRef whole = trace.parent(part);
        if (whole && trace.fingerprint(whole).object && trace.fingerprint(whole).refusal == Refusal::none)
            overflowed.add({Kind::count_overflow}, whole);
    });
    overflowed.close([](Case& found) {
        found.particulars =
            BrokenRule{sentence(ranks_text(found.finding.suspects) + " " + std::string{pickles_overflowed})};
    });
}

// A call whose communicator is not valid is in no column, so no rule sees it.
void check_calls_on_bad_handles(const Evidence& evidence, Casebook& book) {
    const Trace& trace = evidence.trace;
    const auto is_bad = [&](const CallContext& context) {
        return context.comm == no_id && !trace.fingerprints[context.fingerprint].flaw.empty();
    };
    Gathering bad_calls{book};
    for_each_call_with(trace, is_bad, [&](CallRef call) { bad_calls.add({Kind::invalid_argument}, call); });
    bad_calls.close([&](Case& found) {
        found.particulars = BrokenRule{
            sentence(ranks_text(found.finding.suspects) + " passed " + trace.fingerprint(found.finding.call).flaw)};
    });
}

}  // namespace

void check_library_errors(const Evidence& evidence, Casebook& book) {
    const Trace& trace = evidence.trace;
    check_calls_on_bad_handles(evidence, book);
    check_parts_of_object_calls(evidence, book);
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
