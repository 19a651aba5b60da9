#include "replay/run/second_look.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/checker/checked_run.hpp"
#include "analysis/message_fields.hpp"
#include "model/error.hpp"
#include "replay/planner/doubts.hpp"
#include "replay/planner/selection.hpp"
#include "store/trace_file.hpp"

namespace lockstep::replay {
namespace {

// A call that the replay survived is only a warning, though of a kind that is an error otherwise.
bool shows_wrong_calls(const Trace& trace, const Analysis& analysis, const Finding& finding) {
    const bool is_grave = finding.severity != Severity::note &&
                          (info(finding.kind).severity == Severity::error || finding.kind == Kind::stalled_rank);
    const bool is_symptom = may_be_the_librarys(trace, analysis, finding) ||
                            (finding.kind == Kind::payload_mismatch && names_message(finding));
    return is_grave && finding.follows == 0 && !is_symptom;
}

// A trace does not hold a constructor's group or colour, so it cannot clear one that all members have entered in vain.
bool is_stuck_in_constructor(const Trace& trace, const Analysis& analysis, const Standing& standing) {
    if (!standing.blocked || !standing.call) return false;
    const ColumnRange column = column_of(trace, analysis, standing.call);
    return info(trace.fingerprint(standing.call).op).family == Family::constructor && column.comm != no_id &&
           std::ranges::count(analysis.alignments[column.comm].calls_at(trace, column.first), CallRef{}) == 0;
}

// Empty if the calls check clean, apart from what a faulty library would cause.
std::string objection_to(const std::string& own_trace) {
    const TraceFile file{own_trace};
    const auto& [trace, analysis] = *file.run().verdict();
    if (trace.call_count() == 0) return "its own calls could not be recorded";
    for (const Finding& finding : analysis.findings) {
        if (shows_wrong_calls(trace, analysis, finding)) return "a check of its own calls finds: " + finding.title;
    }
    for (const Standing& standing : analysis.waits) {
        if (is_stuck_in_constructor(trace, analysis, standing)) {
            return fmt::format("it stopped in {}, whose arguments it works out itself",
                               info(trace.fingerprint(standing.call).op).name);
        }
    }
    return "";
}

}  // namespace

void confirm_blame(const Plan& plan, const RunOptions& options, const std::string& folder, Result& result) {
    RunOptions recorded = options;
    std::string objection;
    try {
        if (options.trace_path.empty()) {
            recorded.trace_path = folder + "/own.db";
            recorded.progress = nullptr;
            const Result again = run(plan, recorded);
            if (again.cancelled) {
                result = again;
                return;
            }
            result.notes.emplace_back("The replay ran a second time, to record and check its own calls.");
            if (again.outcome == Outcome::clean) {
                result.verdict = fmt::format(
                    "The calls are valid, and a second run was clean. So the library ({}) may fail only at times, or "
                    "the machine was too busy for the timeout.",
                    result.library);
            }
        }
        objection = objection_to(recorded.trace_path);
    } catch (const Error& error) {
        objection = std::string{"its own calls could not be recorded: "} + error.what();
    }
    if (objection.empty()) return;
    result.cause = Cause::replay;
    result.verdict = fmt::format(
        "The replay itself went wrong, so this proves nothing about the program or the library; {}.", objection);
}

}  // namespace lockstep::replay
