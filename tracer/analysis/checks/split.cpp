#include "analysis/checks/split.hpp"

#include <algorithm>

#include "analysis/thresholds.hpp"

namespace lockstep {
namespace {

// Whether a member made a call like this one at least so many times.
bool has_made(const Evidence& evidence, const Member& member, CallRef like, int times) {
    const uint64_t deed = evidence.likenesses.of(like).deed();
    return std::ranges::any_of(member.calls.calls(), [&](CallIndex call) {
        return evidence.likenesses.of({member.process, call}).deed() == deed && --times == 0;
    });
}

// The members were already out of step after calls that nobody has seen, so the case names no call.
void blame_unseen_calls(const Evidence& evidence, Case& found, const Split& split) {
    const Comm& comm = evidence.trace.comms[split.comm];
    Finding& finding = found.finding;
    found.particulars = UnseenCause{world_ranks(comm, split.having), world_ranks(comm, split.lacking), finding.seq};
    found.column_suspects.reset();
    finding.call = {};
    finding.op.clear();
    finding.seq = no_seq;
    finding.column = no_id;
}

}  // namespace

Split split_at(const Evidence& evidence, CommId comm, uint32_t column) {
    Split split{.comm = comm, .column = column};
    const std::vector<CallRef> calls = evidence.analysis.alignments[comm].calls_at(evidence.trace, column);
    for (int32_t member = 0; member < std::ssize(calls); ++member) {
        if (calls[member]) split.having.push_back(member);
    }
    if (!split.having.empty()) split.call = calls[split.having.front()];
    return split;
}

// With no majority, the program's habits decide. A call that both sides make in other rounds was skipped; one that only
// one side ever makes, among calls that keep coming round, is extra.
Blame blame_for(const Evidence& evidence, const Split& split) {
    if (split.having.size() != split.lacking.size()) {
        return split.having.size() < split.lacking.size() ? Blame::having : Blame::lacking;
    }
    const Comm& comm = evidence.trace.comms[split.comm];
    const Member& lacking = comm.members[split.lacking.front()];
    if (evidence.likenesses.of(split.call).place == 0) return Blame::both;
    if (has_made(evidence, lacking, split.call, 1)) return Blame::lacking;
    const Alignment& alignment = evidence.analysis.alignments[split.comm];
    const auto is_habit = [&](CallRef call) {
        return call && has_made(evidence, lacking, call, threshold::calls_that_make_a_habit);
    };
    if (is_habit(alignment.call_from(evidence.trace, split.lacking.front(), split.column))) return Blame::having;
    for (uint32_t back = 1; back <= std::min(split.column, threshold::longest_round_columns); ++back) {
        if (is_habit(alignment.call_at(evidence.trace, split.lacking.front(), split.column - back)))
            return Blame::having;
    }
    return Blame::both;
}

Case* open_split(const Evidence& evidence, Casebook& book, const Split& split, Blame blame, Severity severity) {
    const Comm& comm = evidence.trace.comms[split.comm];
    Members suspects = blame == Blame::lacking ? split.lacking : split.having;
    if (blame == Blame::both) suspects.insert(suspects.end(), split.lacking.begin(), split.lacking.end());
    std::ranges::sort(suspects);
    const Charge charge{blame == Blame::lacking ? Kind::missing_rank : Kind::extra_call, severity};
    Case* const found = book.open(charge, split.call, world_ranks(comm, suspects), split.length);
    if (!found) return nullptr;

    // The case is about the call where the members first parted, which may be before the mismatch showed.
    const uint32_t column = std::min(split.column, split.parted_at);
    const CallRef call = evidence.analysis.alignments[split.comm].call_at(evidence.trace, split.having.front(), column);
    const int64_t repeats = found->finding.repeats;
    *found =
        case_of_call(evidence, charge, call, Absence{split.having, split.lacking, split.column, split.length, blame});
    found->finding.repeats = repeats;
    found->in_doubt = true;
    add_column(evidence, *found, suspects);
    if (severity != Severity::error || had_trouble(evidence, comm, split.lacking)) {
        found->fallout = Fallout::on_its_ranks;
    } else if (evidence.matchings[split.comm].doubtful.contains(column)) {
        blame_unseen_calls(evidence, *found, split);
        return nullptr;
    }
    return found;
}

}  // namespace lockstep
