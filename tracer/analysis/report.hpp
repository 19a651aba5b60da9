#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "analysis/analysis.hpp"

namespace lockstep {

struct ReportOptions {
    std::string trace_path;  // for the "next:" line, which is left out without it
    bool all = false;        // also what merely follows from an earlier finding
    bool colour = false;
};

// Leaves out consequences.
[[nodiscard]] int64_t suppressed_count(const Analysis& analysis);

// What a report says of a finding besides its title, message and help. Only the commands are printable as they are.
struct FindingParts {
    std::vector<RankGroup> groups;  // those without a stack, as far as there is room
    // A row for each: its ranks, then the arguments and the path of its call if it has one, and then any remark.
    std::vector<std::vector<std::string>> cells;
    size_t hidden_ranks = 0;
    bool rows_should_agree = false;
    std::vector<std::string> remarks;
    std::vector<std::string> commands;
};
[[nodiscard]] FindingParts finding_parts(const Trace& trace, const Finding& finding, const ReportOptions& options);
// The start and end of what sets a text, which is not empty, apart from another, in whole words and numbers.
[[nodiscard]] std::pair<size_t, size_t> differing_words(std::string_view ours, std::string_view theirs);
// "1 error in 157 calls on 4 ranks; the job failed."
[[nodiscard]] std::string summary_sentence(const Trace& trace, const Analysis& analysis);

// Text is safe to print to a terminal.
[[nodiscard]] std::string finding_text(const Trace& trace, const Finding& finding, const ReportOptions& options);
[[nodiscard]] std::string report_text(const Trace& trace, const Analysis& analysis, const ReportOptions& options);
[[nodiscard]] std::string report_json(const Trace& trace, const Analysis& analysis, const ReportOptions& options);
// Where each rank stands and whom it waits for.
[[nodiscard]] std::string standstill_text(const Trace& trace, const Analysis& analysis);

}  // namespace lockstep
