#include "replay/planner/grounds.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/next_steps.hpp"
#include "analysis/outcome.hpp"
#include "model/error.hpp"
#include "replay/planner/doubts.hpp"

namespace lockstep::replay {
namespace {

bool is_grave(const Finding& finding) {
    return finding.severity == Severity::error || traits_of(finding.kind).is_outcome;
}

// A finding stands for its repeats too, and calls that are out of step stay so.
bool bears_on(const Finding& finding, const ColumnRange& range) {
    if (finding.comm != range.comm || finding.column > range.last) return false;
    return finding.column >= range.first || finding.repeats > 0 || finding.kind == Kind::call_mismatch;
}

}  // namespace

std::string pointer_to_program(const Trace& trace, Finding finding, const Request& request) {
    if (finding.suspects.empty()) finding.suspects = {finding.call ? trace.rank(finding.call) : 0};
    const std::optional<std::string> command =
        debug_command(trace, finding, request.trace_path.empty() ? "TRACE" : request.trace_path);
    return "The fix lies in the program; " +
           (command ? "find it with: " + *command
                    : "start from the report's help, since `lockstep debug` " + debug_obstacle(trace, finding));
}

Grounds::Grounds(const Trace& trace, const Analysis& analysis, const Scope& scope, const Request& request)
    : trace_{trace}, analysis_{analysis}, request_{request}, world_{scope.world} {
    for (const Finding& finding : analysis.findings) {
        const bool is_selected =
            scope.finding != nullptr
                ? &finding == scope.finding
                : request.selection.all ||
                      std::ranges::any_of(scope.ranges, [&](ColumnRange range) { return bears_on(finding, range); });
        if (!is_selected || finding.world != world_) continue;
        if (scope.finding != nullptr || is_grave(finding)) {
            add(finding);
        } else if (finding.severity == Severity::warning && finding.follows == 0) {
            (doubt_about(trace, analysis, finding).empty() ? causes_ : remaining_).push_back(&finding);
        }
    }
    for (const ColumnRange& range : scope.ranges) check_who_reaches(range);
}

void Grounds::add(const Finding& finding) {
    const auto cause = std::ranges::find(analysis_.findings, finding.follows, &Finding::id);
    if (cause != analysis_.findings.end()) return add(*cause);
    if (std::ranges::count(causes_, &finding) > 0) return;
    causes_.push_back(&finding);
    if (const std::string_view doubt = doubt_about(trace_, analysis_, finding); !doubt.empty()) {
        throw Error{refusal(doubt, finding)};
    }
}

bool Grounds::blame(Kind kind, std::span<const int32_t> ranks) const {
    return std::ranges::any_of(causes_, [&](const Finding* finding) {
        return finding->kind == kind && std::ranges::all_of(ranks, [&](int32_t rank) {
                   return std::ranges::binary_search(finding->suspects, rank);
               });
    });
}

// A rank may have been kept from the selected calls by a fault outside them.
void Grounds::check_who_reaches(const ColumnRange& range) const {
    const std::vector<Member>& members = trace_.comms[range.comm].members;
    std::vector<int32_t> late;
    for (uint32_t member = 0; member < members.size(); ++member) {
        if (!analysis_.alignments[range.comm].call_from(trace_, member, range.last))
            late.push_back(members[member].world_rank);
    }
    std::ranges::sort(late);
    for (const Finding& finding : analysis_.findings) {
        if (finding.world != world_ || finding.follows != 0 || !is_grave(finding)) continue;
        const auto rank = std::ranges::find_if(finding.suspects,
                                               [&](int32_t each) { return std::ranges::binary_search(late, each); });
        if (rank != finding.suspects.end() && !doubt_about(trace_, analysis_, finding).empty()) {
            throw Error{refusal(fmt::format("rank {} never got as far as these calls", *rank), finding)};
        }
    }
}

std::string Grounds::unless_the_library_fails(bool has_other_fixes) const {
    constexpr std::string_view doubt = "the calls are valid, and no replay has shown the library at fault";
    for (const Finding* const finding : causes_) {
        if (!has_other_fixes || may_be_the_librarys(trace_, analysis_, *finding)) return refusal(doubt, *finding);
    }
    if (has_other_fixes) return "";
    if (!remaining_.empty()) return refusal(doubt, *remaining_.front());
    if (bad_outcome_text(job_outcome(trace_)).empty()) return "";
    const bool has_cause = !analysis_.findings.empty() && analysis_.findings.front().severity != Severity::note;
    return has_cause ? refusal(doubt, analysis_.findings.front()) : refusal(doubt, 0);
}

std::string Grounds::refusal(std::string_view doubt, int32_t rank) const {
    return fmt::format("there is no fix to try: {}. {}", doubt,
                       pointer_to_program(trace_, {.suspects = {rank}}, request_));
}

std::string Grounds::refusal(std::string_view doubt, const Finding& finding) const {
    return fmt::format("there is no fix to try for finding {} ({}): {}. {}", finding.id, finding.title, doubt,
                       pointer_to_program(trace_, finding, request_));
}

}  // namespace lockstep::replay
