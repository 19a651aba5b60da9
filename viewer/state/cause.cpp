#include "viewer/state/cause.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "analysis/unwinding.hpp"
#include "viewer/state/call_text.hpp"

namespace lockstep::viewer {
namespace {

// Other warnings, such as of a leak, say nothing about why a job stopped.
bool may_explain_a_halt(const Finding& finding) {
    return finding.severity == Severity::error ||
           (finding.severity == Severity::warning && traits_of(finding.kind).is_outcome);
}

// The first to fail by itself, else one that the others wait for, else one that waits.
ProcessId likeliest_culprit(const Run& run) {
    std::optional<std::pair<int64_t, ProcessId>> first;
    for (ProcessId id = 0; id < run.verdict.trace.processes.size(); ++id) {
        const Process& process = run.verdict.trace.processes[id];
        const Failure* const failure = failure_of(process);
        if (run.standing(id).gave_up || (failure == nullptr && !ended_badly(run.standing(id).fate))) continue;
        const int64_t own_ns = failure != nullptr ? failure->time_ns : process.last_seen_ns;
        const std::pair failed{own_ns + run.verdict.analysis.clocks[id].offset_ns, id};
        first = std::min(first.value_or(failed), failed);
    }
    if (first) return first->second;
    const auto crowd = std::ranges::find_if(run.crowds, [&](const Crowd& each) {
        return each.absent || run.standing(each.processes.front()).fate != Fate::finished;
    });
    return (crowd != run.crowds.end() ? *crowd : run.crowds.front()).processes.front();
}

}  // namespace

Cause::Cause(const Run& run) : outcome{job_outcome(run.verdict.trace)}, guilt(run.trace.processes.size()) {
    const Analysis& analysis = run.verdict.analysis;
    const bool ended_amid_waits = std::ranges::any_of(analysis.waits, [&](const Standing& standing) {
        return outcome == JobOutcome::unknown && standing.in_mid_call() && standing.fate != Fate::finished;
    });
    const bool ended_ill = !bad_outcome_text(outcome).empty() || ended_amid_waits;
    const bool hangs = std::ranges::any_of(analysis.findings, [](const Finding& each) {
        return may_explain_a_halt(each) && traits_of(each.kind).is_outcome;
    });
    halted = ended_ill || hangs || standstill_ns(analysis.waits) > 0;

    for (const Finding& each : analysis.findings) {
        culprits[each.id] = culprit_text(run, each.id);
        if (!halted || !may_explain_a_halt(each) || (each.follows != 0 && finding != 0)) continue;
        if (finding == 0) finding = each.id;
        for (const int32_t rank : each.suspects) {
            const ProcessId suspect = run.process_of(each.world, rank);
            if (suspect != no_id && guilt[suspect] == 0) guilt[suspect] = each.id;
        }
    }
    if (finding != 0) return;
    if (halted) process = likeliest_culprit(run);
    if (!ended_ill && !analysis.findings.empty() && analysis.findings.front().severity != Severity::note)
        finding = analysis.findings.front().id;
}

}  // namespace lockstep::viewer
