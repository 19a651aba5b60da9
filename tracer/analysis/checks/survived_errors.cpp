#include "analysis/checks/survived_errors.hpp"

#include <algorithm>

#include "model/snapshot.hpp"

namespace lockstep {
namespace {

// A case stands for the repeats of its fault too, and the last of them may be the one that was fatal.
CallRef last_failure_like(const Evidence& evidence, CallRef call) {
    CallRef last = call;
    for (const auto& [index, detail] : evidence.process(call).details) {
        const CallRef other{call.process, index};
        if (detail.error && index > last.index &&
            evidence.likenesses.of(other).place == evidence.likenesses.of(call).place)
            last = other;
    }
    return last;
}

bool ended_by_same_exception(const Process& process, const CallError& error) {
    if (!process.snapshot || !process.snapshot->failure) return false;
    const Failure& failure = *process.snapshot->failure;
    // One names the exception's class with its module, and the other without.
    const std::string name = failure.what.substr(failure.what.rfind('.') + 1);
    return failure.cause == Failure::Cause::exception && error.text.substr(0, error.text.find(':')) == name;
}

// A rank that is giving up may still free things, or meet the others at a barrier.
bool went_back_to_work(const Evidence& evidence, CallRef failed) {
    for (CallRef call{failed.process, failed.index + 1}; call.index < evidence.process(failed).calls.size();
         ++call.index) {
        const bool is_part = evidence.trace.context(call).nesting == Nesting::part;
        const bool moves_data = info(evidence.trace.fingerprint(call).op).flow != Flow::none;
        if (!is_part && moves_data && evidence.trace.exit_ns(call) && !evidence.error(call)) return true;
    }
    return false;
}

bool outlived_error(const Evidence& evidence, CallRef call) {
    // A call that was on its device was not refused: the program gave up on it.
    if (!evidence.error(call) || !evidence.trace.exit_ns(call) || evidence.trace.followed(call)) return false;
    const CallRef last = last_failure_like(evidence, call);
    if (!evidence.trace.exit_ns(last) || ended_by_same_exception(evidence.process(call), *evidence.error(last)))
        return false;
    const Fate fate = evidence.fate(call.process);
    return fate == Fate::finished || is_alive(fate) || went_back_to_work(evidence, last);
}

// Empty if some member has yet to make its call, or never did.
std::vector<CallRef> calls_of(const Evidence& evidence, const Case& found) {
    const Finding& finding = found.finding;
    if (finding.column == no_id) return found.suspect_calls;
    std::vector<CallRef> calls = evidence.analysis.alignments[finding.comm].calls_at(evidence.trace, finding.column);
    // What a binding refused never reached the library, so it leaves no member waiting.
    const auto is_refused_or_none = [&](CallRef call) {
        return !call || evidence.trace.fingerprint(call).refusal != Refusal::none;
    };
    if (std::ranges::all_of(calls, is_refused_or_none)) std::erase(calls, CallRef{});
    if (std::ranges::count(calls, CallRef{}) > 0) calls.clear();
    return calls;
}

}  // namespace

bool was_survived(const Evidence& evidence, const Case& found) {
    const KindTraits& traits = traits_of(found.finding.kind);
    if (found.finding.severity != Severity::error || traits.breaks_order || traits.is_outcome) return false;
    const std::vector<CallRef> calls = calls_of(evidence, found);
    return !calls.empty() && std::ranges::all_of(calls, [&](CallRef call) { return outlived_error(evidence, call); });
}

}  // namespace lockstep
