#pragma once

#include <string>

#include "analysis/checker/checked_run.hpp"
#include "analysis/report.hpp"
#include "store/trace_file.hpp"

// A verdict's findings as text, but for those that only say what was dropped.
namespace lockstep::testing {

inline std::string faults_in(const Trace& trace, const Analysis& analysis) {
    std::string text;
    for (const Finding& finding : analysis.findings) {
        if (finding.kind != Kind::coverage_gap) text += finding_text(trace, finding, {});
    }
    return text;
}

inline std::string faults_in(const std::string& path) {
    const TraceFile file{path};
    return faults_in(file.run().verdict()->trace, file.run().verdict()->analysis);
}

}  // namespace lockstep::testing
