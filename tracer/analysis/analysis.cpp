#include "analysis/analysis.hpp"

#include <algorithm>

#include "analysis/causality.hpp"
#include "analysis/checks/checks.hpp"
#include "analysis/clocks.hpp"
#include "analysis/help.hpp"

namespace lockstep {
namespace {

// The last ones only speak up where no error was found.
constexpr void (*checks[])(const Evidence&, Casebook&) = {
    check_arguments, check_library_errors, check_order,        check_membership,    check_payloads, check_deadlocks,
    check_deaths,    check_request_leaks,  check_comm_leaks,   check_swapped_sites, check_threads,  check_coverage,
    check_repairs,   check_crossed_order,  check_interruption, check_stragglers,
};

}  // namespace

int Analysis::count(Severity severity) const {
    return static_cast<int>(std::ranges::count_if(
        findings, [&](const Finding& finding) { return finding.severity == severity && finding.follows == 0; }));
}

Analysis analyse(const Trace& trace) {
    const Likenesses likenesses{trace};
    std::vector<Matching> matchings(trace.comms.size());
    Analysis analysis;
    for (CommId comm = 0; comm < trace.comms.size(); ++comm) {
        analysis.alignments.push_back(align(trace, comm, likenesses, matchings[comm]));
    }
    analysis.clocks = align_clocks(trace, analysis.alignments, matchings);
    analysis.waits = build_wait_graph(trace, analysis);

    const Evidence evidence{trace, analysis, likenesses, matchings};
    Casebook book{evidence};
    for (const auto check : checks) check(evidence, book);
    analysis.findings = order_by_cause(trace, book.take());
    for (Finding& finding : analysis.findings) {
        if (finding.help.empty()) finding.help = help_for(trace, finding);
    }
    return analysis;
}

}  // namespace lockstep
