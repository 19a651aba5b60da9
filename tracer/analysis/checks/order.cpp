#include <algorithm>
#include <map>

#include "analysis/call_fields.hpp"
#include "analysis/checks/checks.hpp"
#include "model/text.hpp"

namespace lockstep {
namespace {

// A column that some members have a call in, and others provably have not.
struct Split {
    CommId comm = no_id;
    uint32_t column = 0;
    uint32_t length = 1;
    std::vector<int32_t> having;
    std::vector<int32_t> lacking;
    CallRef call;                // the first of those having it
    uint32_t parted_at = no_id;  // as in Edit
};

Split split_at(const Evidence& evidence, CommId comm, uint32_t column) {
    Split split{.comm = comm, .column = column};
    const std::vector<CallRef> calls = evidence.analysis.alignments[comm].calls_at(evidence.trace, column);
    for (int32_t member = 0; member < std::ssize(calls); ++member) {
        if (calls[member]) split.having.push_back(member);
    }
    if (!split.having.empty()) split.call = calls[split.having.front()];
    return split;
}

// Whether a member made at least this many calls from a place.
bool calls_from(const Evidence& evidence, const Member& member, uint64_t place, int times) {
    return std::ranges::any_of(member.calls.calls(), [&](CallIndex call) {
        return evidence.likenesses.of({member.process, call}).place == place && --times == 0;
    });
}

enum class Blame : uint8_t { having, lacking, both };

// With no majority, the program's habits decide. A call that both sides make in other rounds was skipped; one that only
// one side ever makes, among calls that keep coming round, is extra.
Blame blame_for(const Evidence& evidence, const Split& split) {
    if (split.having.size() != split.lacking.size()) {
        return split.having.size() < split.lacking.size() ? Blame::having : Blame::lacking;
    }
    const Comm& comm = evidence.trace.comms[split.comm];
    const Member& lacking = comm.members[split.lacking.front()];
    const uint64_t place = evidence.likenesses.of(split.call).place;
    if (place == 0) return Blame::both;
    if (calls_from(evidence, lacking, place, 1)) return Blame::lacking;
    const Alignment& alignment = evidence.analysis.alignments[split.comm];
    const CallRef before =
        split.column > 0 ? alignment.call_at(evidence.trace, split.lacking.front(), split.column - 1) : CallRef{};
    for (const CallRef neighbor : {before, alignment.call_from(evidence.trace, split.lacking.front(), split.column)}) {
        if (neighbor && calls_from(evidence, lacking, evidence.likenesses.of(neighbor).place, 2)) return Blame::having;
    }
    return Blame::both;
}

std::string what_came_instead(const Evidence& evidence, const Split& split, uint32_t member) {
    const CallRef next = evidence.analysis.alignments[split.comm].call_from(evidence.trace, member, split.column);
    if (!next) return whereabouts(evidence, evidence.trace.comms[split.comm].members[member].process);
    return "went on to " + call_fields(evidence.trace, next)[Field::operation] +
           at_site(evidence.trace, evidence.trace.context(next).site);
}

// The members were already out of step after calls that nobody has seen, so the call at hand may be innocent.
void describe_unseen_cause(const Evidence& evidence, Case& found, const Split& split) {
    const Comm& comm = evidence.trace.comms[split.comm];
    Finding& finding = found.finding;
    const std::string number = "#" + std::to_string(finding.seq);
    finding = {
        .kind = finding.kind,
        .severity = finding.severity,
        .world = finding.world,
        .comm = finding.comm,
        .suspects = finding.suspects,
        .title = "ranks out of step on " + comm.name + " by " + number,
        .message = sentence(ranks_text(world_ranks(comm, split.lacking)) + " and " +
                            ranks_text(world_ranks(comm, split.having)) + " have made different numbers of calls") +
                   " The call that was skipped or added may be among those that were dropped before they "
                   "could be checked.",
        .help = "run the job again with a larger --max-size, so that the call is seen.",
        .repeats = finding.repeats};
}

Case* open_split(const Evidence& evidence, Casebook& book, const Split& split, Blame blame,
                 Severity severity = Severity::error) {
    const Comm& comm = evidence.trace.comms[split.comm];
    std::vector<int32_t> suspects = blame == Blame::lacking ? split.lacking : split.having;
    if (blame == Blame::both) suspects.insert(suspects.end(), split.lacking.begin(), split.lacking.end());
    std::ranges::sort(suspects);
    const Kind kind = blame == Blame::lacking ? Kind::missing_rank : Kind::extra_call;
    Case* const found = book.open(kind, severity, split.call, world_ranks(comm, suspects), split.length);
    if (!found) return nullptr;
    const uint32_t column = std::min(split.column, split.parted_at);
    const CallRef call = evidence.analysis.alignments[split.comm].call_at(evidence.trace, split.having.front(), column);
    if (call != split.call) {
        const int64_t repeats = found->finding.repeats;
        *found = case_of_call(evidence, kind, severity, call);
        found->finding.repeats = repeats;
    }
    found->in_doubt = true;
    if (severity != Severity::error || had_trouble(evidence, comm, split.lacking))
        found->fallout = Fallout::on_its_ranks;
    add_column(evidence, *found, suspects, [&](uint32_t member, CallRef own) -> std::string {
        if (own || !std::ranges::binary_search(split.lacking, static_cast<int32_t>(member))) return "";
        return "no such call; " + what_came_instead(evidence, split, member);
    });
    if (evidence.matchings[split.comm].doubtful.contains(column) && found->fallout == Fallout::never) {
        describe_unseen_cause(evidence, *found, split);
        return nullptr;
    }

    const std::string having = ranks_text(world_ranks(comm, split.having));
    const std::string lacking = ranks_text(world_ranks(comm, split.lacking));
    std::string calls = call_fields(evidence.trace, call)[Field::operation] +
                        at_site(evidence.trace, evidence.trace.context(call).site);
    if (split.length > 1) calls += " and " + counted(split.length - 1, "call") + " after it";
    std::string& message = found->finding.message;
    message = sentence(blame == Blame::lacking ? lacking + " did not call " + calls + ", as " + having + " did"
                                               : "only " + having + " called " + calls);
    if (blame == Blame::both) message += " Either that is an extra call, or " + lacking + " skipped it.";
    return found;
}

void check_edit(const Evidence& evidence, Casebook& book, CommId id, const Edit& edit) {
    Split split = split_at(evidence, id, edit.column);
    split.length = edit.length;
    split.parted_at = edit.parted_at;
    const Alignment& alignment = evidence.analysis.alignments[id];
    for (int32_t member = 0; member < evidence.trace.comms[id].size(); ++member) {
        const bool passed = !alignment.call_at(evidence.trace, member, edit.column) &&
                            alignment.call_from(evidence.trace, member, edit.column);
        if (passed) split.lacking.push_back(member);
    }
    if (!split.call || split.lacking.empty()) return;
    Case* const found = open_split(evidence, book, split, blame_for(evidence, split));
    if (found && evidence.trace.exit_ns(split.call) && evidence.trace.fingerprint(split.call).op != Op::unknown) {
        found->finding.notes.emplace_back(
            "From here on, the ranks' calls were out of step, so trouble may have shown only later.");
    }
}

// Why a member's calls end where they do.
enum class End : uint8_t { unproven, finished, died, log_ends };

End end_of(const Evidence& evidence, CommId id, uint32_t member) {
    const LaneBounds& lane = evidence.matchings[id].layout.lanes[member];
    if (!lane.witness) return End::unproven;
    const ProcessId process = evidence.trace.comms[id].members[member].process;
    const Ending ending = evidence.trace.processes[process].ending;
    // A log that was cut off may have had any rank's last calls.
    const bool log_was_cut = std::ranges::count(evidence.trace.gaps, GapKind::cut_short, &Gap::kind) > 0;
    if (ending.kind == EndKind::unknown) return log_was_cut ? End::unproven : End::log_ends;
    // A rank that ended inside a call, or on an error from one, was cut off rather than absent.
    const Standing& standing = evidence.analysis.waits[process];
    const bool cut_off = standing.blocked && !finalizing(evidence.trace, process);
    if (lane.closing)
        return cut_off && ending.kind != EndKind::running && ending.kind != EndKind::killed ? End::unproven
                                                                                            : End::finished;
    if (lane.closed && (finalizing(evidence.trace, process) || (ending.code == 0 && !cut_off))) return End::finished;
    const bool died =
        ending.kind == EndKind::exited || ending.kind == EndKind::crashed || ending.kind == EndKind::aborted;
    return died && !cut_off ? End::died : End::unproven;
}

void check_log_end(const Evidence& evidence, Casebook& book, const Split& split) {
    const Trace& trace = evidence.trace;
    const Fingerprint& call = trace.fingerprint(split.call);
    const bool was_there = evidence.process(split.call).exits_known && trace.exit_ns(split.call) &&
                           !call.only_enqueued && info(call.op).synchronises && !evidence.error(split.call);
    // The others must all have got to one last call.
    const Alignment& alignment = evidence.analysis.alignments[split.comm];
    const bool others_together = std::ranges::all_of(split.having, [&](int32_t member) {
        return static_cast<bool>(alignment.call_at(trace, member, alignment.columns() - 1));
    });
    const std::vector<int32_t> ranks = world_ranks(trace.comms[split.comm], split.lacking);
    if (others_together && !was_there) {
        Case* const found = open_split(evidence, book, split, Blame::lacking);
        if (!found) return;
        found->finding.notes.push_back("The log of " + ranks_text(ranks) + " may just have been saved early.");
        found->in_doubt = false;
        found->fallout = Fallout::on_its_ranks;
        return;
    }
    Case gap = case_titled(Kind::coverage_gap, Severity::warning, "the log of " + ranks_text(ranks) + " ends early");
    gap.finding.message =
        "It ends before " + call_name(trace, split.call) + ", and the others went on, so it was probably saved early.";
    book.add(std::move(gap));
}

// The guard and PyTorch give up on a rank that stays away, which may only have been slow.
void check_time_out(const Evidence& evidence, Casebook& book, const Split& split) {
    const Standing& waiter = evidence.analysis.waits[split.call.process];
    const bool gave_up = evidence.process(split.call).ending.kind == EndKind::guard || evidence.error(split.call);
    if (!gave_up || !waiter.blocked || waiter.call != split.call || waiter.for_ns < lasting_wait_ns) return;
    const ProcessId absent = evidence.trace.comms[split.comm].members[split.lacking.front()].process;
    const int64_t gave_up_ns = evidence.trace.enter_ns(split.call) + waiter.for_ns;
    if (evidence.seen_after_ns(absent, split.call.process, gave_up_ns) < -2 * lasting_wait_ns) return;
    if (Case* const found = open_split(evidence, book, split, Blame::lacking, Severity::warning)) {
        found->finding.notes.push_back("The others gave up after " + duration_text(waiter.for_ns) + ".");
    }
}

void check_early_ends(const Evidence& evidence, Casebook& book, CommId id) {
    const Trace& trace = evidence.trace;
    const Alignment& alignment = evidence.analysis.alignments[id];
    const std::vector<LaneBounds>& lanes = evidence.matchings[id].layout.lanes;
    const uint32_t open_columns = alignment.columns() - (std::ranges::any_of(lanes, &LaneBounds::closing) ? 1 : 0);
    std::map<std::pair<uint32_t, End>, std::vector<int32_t>> by_first_missed;
    for (uint32_t member = 0; member < lanes.size(); ++member) {
        if (!lanes[member].witness) continue;
        const Member& who = trace.comms[id].members[member];
        const uint32_t length = lanes[member].length;
        const uint32_t missed =
            length == 0 ? 0 : alignment.column_of(trace, {who.process, who.calls.calls()[length - 1]}) + 1;
        if (missed < open_columns || (missed < alignment.columns() && !lanes[member].closing)) {
            by_first_missed[{missed, end_of(evidence, id, member)}].push_back(static_cast<int32_t>(member));
        }
    }
    constexpr int most_cases = 16;
    int cases = 0;
    for (const auto& [key, members] : by_first_missed) {
        const auto [column, end] = key;
        if (end != End::unproven && ++cases > most_cases) return;
        if (end == End::unproven && key != by_first_missed.rbegin()->first && key != by_first_missed.begin()->first)
            continue;
        Split split = split_at(evidence, id, column);
        split.lacking = members;
        // Freeing a communicator involves no other rank in practice.
        if (!split.call || trace.fingerprint(split.call).op == Op::comm_free) continue;
        if (end == End::log_ends) check_log_end(evidence, book, split);
        if (end == End::unproven) check_time_out(evidence, book, split);
        if (end == End::finished || end == End::died) {
            // Some of those who have not come yet may be about to.
            const bool outnumbered = 2 * std::ssize(members) >= trace.comms[id].size();
            const bool may_be_extra = end == End::finished && column < open_columns && outnumbered;
            open_split(evidence, book, split, may_be_extra ? blame_for(evidence, split) : Blame::lacking);
        }
    }
}

}  // namespace

void check_order(const Evidence& evidence, Casebook& book) {
    for (CommId comm = 0; comm < evidence.matchings.size(); ++comm) {
        if (!evidence.trace.comms[comm].matchable) continue;
        for (const Edit& edit : evidence.matchings[comm].edits) check_edit(evidence, book, comm, edit);
        check_early_ends(evidence, book, comm);
    }
}

}  // namespace lockstep
