#pragma once

#include <string>

#include "analysis/analysis.hpp"

namespace lockstep {

struct ReportOptions {
    std::string trace_path;  // for the "next:" line, which is left out without it
    bool all = false;        // also what merely follows from an earlier finding
    bool colour = false;
};

// Leaves out consequences.
[[nodiscard]] int64_t suppressed_count(const Analysis& analysis);

// Text is safe to print to a terminal.
[[nodiscard]] std::string finding_text(const Trace& trace, const Finding& finding, const ReportOptions& options);
[[nodiscard]] std::string report_text(const Trace& trace, const Analysis& analysis, const ReportOptions& options);
[[nodiscard]] std::string report_json(const Trace& trace, const Analysis& analysis, const ReportOptions& options);
// Where each rank stands and whom it waits for.
[[nodiscard]] std::string standstill_text(const Trace& trace, const Analysis& analysis);

}  // namespace lockstep
