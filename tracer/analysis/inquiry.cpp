#include "analysis/inquiry.hpp"

#include "analysis/causality.hpp"
#include "analysis/checks/checks.hpp"
#include "analysis/clocks.hpp"
#include "analysis/wording/wording.hpp"

namespace lockstep {
namespace {

// A retired communicator's calls are forgotten, so any later ones can be placed only by their numbers.
std::optional<Lineup> lineup_after_retirement(const Comm& comm, const CheckerState& state) {
    if (!state.retired_comms.contains(comm.number)) return std::nullopt;
    return Lineup{Walk{comm.members.size()}, {.adrift = std::vector(comm.members.size(), true)}};
}

}  // namespace

Inquiry::Inquiry(const Trace& trace, const CheckerState& state)
    : likenesses_{trace}, matchings_(trace.comms.size()), evidence_{trace, analysis_, likenesses_, matchings_, state} {
    for (CommId comm = 0; comm < trace.comms.size(); ++comm) {
        const CommState* const earlier = state.of(trace.comms[comm]);
        const std::optional<Lineup> resumed = lineup_after_retirement(trace.comms[comm], state);
        const Lineup* const lineup = resumed ? &*resumed : earlier ? &earlier->lineup : nullptr;
        analysis_.alignments.push_back(align(trace, comm, likenesses_, lineup, matchings_[comm]));
    }
    analysis_.clocks = align_clocks(trace, analysis_.alignments, matchings_);
    analysis_.waits = fates_of(trace);
}

Casebook Inquiry::check_calls() {
    Casebook book{evidence_};
    for (Check* const check : checks_of_calls) check(evidence_, book);
    return book;
}

Analysis Inquiry::standings() && {
    analysis_.waits = build_wait_graph(evidence_.trace, analysis_);
    return std::move(analysis_);
}

Analysis Inquiry::verdict() && {
    analysis_.waits = build_wait_graph(evidence_.trace, analysis_);
    Casebook book = check_calls();
    for (Check* const check : checks_of_the_present) check(evidence_, book);
    for (const Case& found : order_by_cause(evidence_.trace, book.take()))
        analysis_.findings.push_back(put_into_words(evidence_, found));
    return std::move(analysis_);
}

}  // namespace lockstep
