#include "analysis/analysis.hpp"

#include <algorithm>

#include "analysis/inquiry.hpp"

namespace lockstep {

int Analysis::count(Severity severity) const {
    return static_cast<int>(std::ranges::count_if(
        findings, [&](const Finding& finding) { return finding.severity == severity && finding.follows == 0; }));
}

Analysis analyse(const Trace& trace) {
    const CheckerState nothing_read;
    return Inquiry{trace, nothing_read}.verdict();
}

}  // namespace lockstep
