#include "analysis/inquiry.hpp"

#include <set>

#include "analysis/causality.hpp"
#include "analysis/checks/checks.hpp"
#include "analysis/checks/missing_gradients.hpp"
#include "analysis/checks/survived_errors.hpp"
#include "analysis/clocks.hpp"
#include "analysis/messages/pairing.hpp"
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
    for (CommId comm = 0; comm < trace.comms.size(); ++comm) analysis_.alignments.push_back(line_up(comm));
    analysis_.clocks = align_clocks(trace, analysis_.alignments, matchings_);
    analysis_.waits = fates_of(trace);
}

Alignment Inquiry::line_up(CommId id) {
    const Comm& comm = evidence_.trace.comms[id];
    const CommState* const earlier = evidence_.state.of(comm);
    const std::optional<Lineup> resumed = lineup_after_retirement(comm, evidence_.state);
    const Lineup* const lineup = resumed ? &*resumed : earlier ? &earlier->lineup : nullptr;
    matchings_[id] = Matching();
    return align(evidence_.trace, id, likenesses_, lineup, matchings_[id], analysis_.waits);
}

// Who waits for whom follows from how the calls met. A deadlock is then a reason to ask whether they should have.
void Inquiry::see_who_waits() {
    if (evidence_.trace.messages)
        analysis_.pairs =
            std::make_shared<const MessagePairs>(pair_messages(evidence_.trace, evidence_.state.messages));
    analysis_.waits = build_wait_graph(evidence_.trace, analysis_);
    std::set<CommId> hung;
    for (ProcessId id = 0; id < analysis_.waits.size(); ++id) {
        const CallRef call = evidence_.blocking_collective(id);
        if (call && analysis_.waits[id].in_cycle && analysis_.waits[id].stuck)
            hung.insert(evidence_.trace.context(call).comm);
    }
    hung.erase(no_id);
    for (const CommId comm : hung) analysis_.alignments[comm] = line_up(comm);
}

Casebook Inquiry::check_calls() {
    Casebook book{evidence_};
    for (Check* const check : checks_of_calls) check(evidence_, book);
    return book;
}

Analysis Inquiry::standings() && {
    see_who_waits();
    return std::move(analysis_);
}

Analysis Inquiry::verdict() && {
    see_who_waits();
    Casebook book = check_calls();
    for (Check* const check : checks_of_the_present) check(evidence_, book);
    for (Case& found : book.cases()) {
        explain_by_missing_gradients(evidence_, found);
        found.survived = was_survived(evidence_, found);
        if (!found.survived) continue;
        found.finding.severity = Severity::warning;
        found.proven = false;
    }
    analysis_.findings = put_into_words(evidence_, order_by_cause(evidence_.trace, book.take()));
    return std::move(analysis_);
}

}  // namespace lockstep
