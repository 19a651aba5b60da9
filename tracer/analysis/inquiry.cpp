#include "analysis/inquiry.hpp"

#include "analysis/causality.hpp"
#include "analysis/checks/checks.hpp"
#include "analysis/clocks.hpp"
#include "analysis/help.hpp"

namespace lockstep {
namespace {

using Check = void (*)(const Evidence&, Casebook&);

// What these find keeps its calls from being forgotten.
constexpr Check checks_of_calls[] = {check_arguments, check_library_errors, check_order,        check_membership,
                                     check_payloads,  check_request_leaks,  check_comm_leaks,   check_swapped_sites,
                                     check_threads,   check_repairs,        check_crossed_order};

// These look at how the run stands now.
constexpr Check checks_of_the_present[] = {check_deadlocks, check_deaths, check_coverage, check_interruption,
                                           check_stragglers};

}  // namespace

Inquiry::Inquiry(const Trace& trace, const CheckerState& state)
    : likenesses_{trace}, matchings_(trace.comms.size()), evidence_{trace, analysis_, likenesses_, matchings_, state} {
    for (CommId comm = 0; comm < trace.comms.size(); ++comm) {
        const CommState* const earlier = state.of(trace.comms[comm]);
        analysis_.alignments.push_back(
            align(trace, comm, likenesses_, earlier ? &earlier->lineup : nullptr, matchings_[comm]));
    }
    analysis_.clocks = align_clocks(trace, analysis_.alignments, matchings_);
    analysis_.waits.resize(trace.processes.size());
}

Casebook Inquiry::check_calls() {
    Casebook book{evidence_};
    for (const Check check : checks_of_calls) check(evidence_, book);
    return book;
}

Analysis Inquiry::standings() && {
    analysis_.waits = build_wait_graph(evidence_.trace, analysis_);
    return std::move(analysis_);
}

Analysis Inquiry::verdict() && {
    analysis_.waits = build_wait_graph(evidence_.trace, analysis_);
    Casebook book = check_calls();
    for (const Check check : checks_of_the_present) check(evidence_, book);
    analysis_.findings = order_by_cause(evidence_.trace, book.take());
    for (Finding& finding : analysis_.findings) {
        if (finding.help.empty()) finding.help = help_for(evidence_.trace, finding);
    }
    return std::move(analysis_);
}

}  // namespace lockstep
