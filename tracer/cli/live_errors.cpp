#include "cli/live_errors.hpp"

#include <cstdio>
#include <utility>

#include "analysis/report.hpp"
#include "cli/job_watch.hpp"

namespace lockstep::cli {
namespace {

constexpr std::chrono::seconds time_to_stand{1};
// The rest would bury the job's own output, and is in the report.
constexpr size_t most_printed = 10;

}  // namespace

void LiveErrors::note(const Excerpt& verdict, const std::string& trace_path) {
    const auto now = std::chrono::steady_clock::now();
    auto seen_before = std::exchange(first_seen_, {});
    if (!verdict.trace.running()) return;
    for (const Finding& finding : verdict.analysis.findings) {
        // A deadlock is told with where each rank stands, once the job has been still for --hang-after.
        const bool is_news = finding.severity == Severity::error && finding.follows == 0 &&
                             finding.kind != Kind::deadlock && !printed_.contains(finding.title);
        if (!is_news || printed_.size() >= most_printed) continue;
        const auto since = seen_before.try_emplace(finding.title, now).first->second;
        if (now - since < time_to_stand) {
            first_seen_.emplace(finding.title, since);
            continue;
        }
        say("the job is still running, and has gone wrong:");
        print(verdict.trace, finding, trace_path);
    }
}

void LiveErrors::print(const Trace& trace, const Finding& finding, const std::string& trace_path) {
    if (printed_.insert(finding.title).second)
        std::fputs(finding_text(trace, finding, {.trace_path = trace_path}).c_str(), stderr);
}

}  // namespace lockstep::cli
