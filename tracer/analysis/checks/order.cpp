#include <algorithm>
#include <map>

#include "analysis/checks/checks.hpp"
#include "analysis/checks/parting.hpp"
#include "analysis/checks/split.hpp"
#include "analysis/thresholds.hpp"

namespace lockstep {
namespace {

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
    if (found && evidence.trace.exit_ns(split.call) && evidence.trace.fingerprint(split.call).op != Op::unknown)
        std::get<Absence>(found->particulars).sequel = Absence::Sequel::out_of_step;
}

// Why a member's calls end where they do.
enum class End : uint8_t { unproven, finished, died, log_ends };

// Whether a member has made all the calls on a communicator that it meant to.
bool is_done_with(const LaneBounds& lane, const Standing& standing) {
    // A rank that ended in the middle of a call may have freed the communicator only to clean up after an error.
    if (lane.closing) return !standing.in_mid_call() || might_have_gone_on(standing.fate);
    const bool left_in_good_order = standing.fate == Fate::finished && !standing.in_mid_call();
    return lane.closed && (standing.finalizing || left_in_good_order);
}

End end_of(const Evidence& evidence, CommId id, uint32_t member) {
    const LaneBounds& lane = evidence.matchings[id].layout.lanes[member];
    const Standing& standing = evidence.standing(evidence.trace.comms[id].members[member].process);
    // How far a host ran ahead of its stuck device is chance.
    if (standing.queued || (standing.gave_up && !standing.blocked && standing.fate != Fate::unknown))
        return End::unproven;
    if (standing.fate == Fate::unknown) {
        // A log that was cut off may have had any rank's last calls.
        const bool log_was_cut = std::ranges::count(evidence.trace.gaps, GapKind::cut_short, &Gap::kind) > 0;
        return log_was_cut ? End::unproven : End::log_ends;
    }
    if (is_done_with(lane, standing)) return End::finished;
    // A rank that ended inside a call, or on an error from one, was cut off rather than absent.
    return ended_by_itself(standing.fate) && !standing.in_mid_call() ? End::died : End::unproven;
}

// Such a call shows that all members were there, whatever their logs say.
bool returned_once_all_had_come(const Evidence& evidence, CallRef call) {
    const Fingerprint& arguments = evidence.trace.fingerprint(call);
    return evidence.process(call).exits_known && evidence.trace.exit_ns(call) &&
           evidence.trace.shows_completion(call) && info(arguments.op).synchronises && !evidence.error(call);
}

// An imported log that ends before a call shows an absence only if the others never got past their last calls.
void check_log_end(const Evidence& evidence, Casebook& book, const Split& split) {
    const Alignment& alignment = evidence.analysis.alignments[split.comm];
    const bool others_end_together = std::ranges::all_of(split.having, [&](int32_t member) {
        return static_cast<bool>(alignment.call_at(evidence.trace, member, alignment.columns() - 1));
    });
    // Calls that had not finished on a device are check_logged_end's.
    const bool others_wait = std::ranges::any_of(split.having, [&](int32_t member) {
        const Member& who = evidence.trace.comms[split.comm].members[member];
        const CallRef last{who.process, who.calls.calls().back()};
        return evidence.trace.followed(last) && !evidence.trace.exit_ns(last);
    });
    const bool all_had_come = returned_once_all_had_come(evidence, split.call);
    if (others_wait && !all_had_come) return;
    if (!others_end_together || all_had_come) {
        const Ranks ranks = world_ranks(evidence.trace.comms[split.comm], split.lacking);
        book.add(case_of_run({Kind::coverage_gap}, LogEndsEarly{ranks, split.call}));
    } else if (Case* const found = open_split(evidence, book, split, Blame::lacking)) {
        std::get<Absence>(found->particulars).sequel = Absence::Sequel::log_ends;
        found->in_doubt = false;
        found->fallout = Fallout::on_its_ranks;
    }
}

// Whether the guard or the library ended a long wait in this call.
bool timed_out(const Evidence& evidence, CallRef call) {
    const Standing& waiter = evidence.standing(call.process);
    const bool waited_long = waiter.blocked && waiter.call == call && waiter.for_ns >= threshold::lasting_wait_ns;
    const bool gave_up = waiter.fate == Fate::stopped || evidence.error(call);
    return waited_long && gave_up;
}

// A rank that stayed away until the others gave up may only have been slow, so this is a warning.
void check_time_out(const Evidence& evidence, Casebook& book, const Split& split) {
    const Standing& waiter = evidence.standing(split.call.process);
    // PyTorch's guard lets a call that does not block go on, so it may have stopped the rank at a later one.
    const bool stopped_later = waiter.fate == Fate::stopped && waiter.call && waiter.call.index > split.call.index &&
                               evidence.trace.context(waiter.call).comm == split.comm;
    const CallRef waited_in = stopped_later ? waiter.call : split.call;
    if (!timed_out(evidence, waited_in) || (waiter.queued && waiter.fate != Fate::stopped)) return;
    const int64_t waited_ns = waiter.for_ns;
    const int64_t gave_up_ns = evidence.trace.enter_ns(waited_in) + waited_ns;
    const ProcessId absent = evidence.trace.comms[split.comm].members[split.lacking.front()].process;
    const bool absent_was_alive =
        evidence.seen_after_ns(absent, split.call.process, gave_up_ns) >= -threshold::longest_silence_ns;
    // A rank that the library gave up on, and that was in no call, has stalled.
    const bool stalled = evidence.fate(split.call.process) != Fate::stopped && !evidence.standing(absent).blocked &&
                         waited_ns >= threshold::shortest_standstill_ns;
    if (!absent_was_alive || stalled) return;
    if (Case* const found = open_split(evidence, book, split, Blame::lacking, Severity::warning)) {
        auto& absence = std::get<Absence>(found->particulars);
        absence.sequel = Absence::Sequel::gave_up;
        absence.waited_ns = waited_ns;
    }
}

// Leaves out a last column of calls that free or close the communicator.
uint32_t open_columns_of(const Evidence& evidence, CommId id) {
    const bool any_closing = std::ranges::any_of(evidence.matchings[id].layout.lanes, &LaneBounds::closing);
    return evidence.analysis.alignments[id].columns() - (any_closing ? 1 : 0);
}

// The members whose calls end before the others' do, by the first column that they missed and the reason.
std::map<std::pair<uint32_t, End>, Members> early_ends_of(const Evidence& evidence, CommId id) {
    const Alignment& alignment = evidence.analysis.alignments[id];
    const std::vector<LaneBounds>& lanes = evidence.matchings[id].layout.lanes;
    const uint32_t open_columns = open_columns_of(evidence, id);
    std::map<std::pair<uint32_t, End>, Members> ends;
    for (uint32_t member = 0; member < lanes.size(); ++member) {
        if (!lanes[member].witness) continue;
        const Member& who = evidence.trace.comms[id].members[member];
        const uint32_t length = lanes[member].length;
        const uint32_t missed =
            length == 0 ? 0 : alignment.column_of(evidence.trace, {who.process, who.calls.calls()[length - 1]}) + 1;
        if (missed < (lanes[member].closing ? open_columns : alignment.columns()))
            ends[{missed, end_of(evidence, id, member)}].push_back(static_cast<int32_t>(member));
    }
    return ends;
}

void check_early_ends(const Evidence& evidence, Casebook& book, CommId id) {
    const auto ends = early_ends_of(evidence, id);
    size_t cases = 0;
    for (const auto& [key, members] : ends) {
        const auto [column, end] = key;
        if (end != End::unproven && ++cases > threshold::most_early_ends) return;
        // In a running job every rank may be at another call. Only the first and the last are worth a look.
        if (end == End::unproven && key != ends.begin()->first && key != ends.rbegin()->first) continue;
        Split split = split_at(evidence, id, column);
        split.lacking = members;
        // Freeing a communicator involves no other rank in practice.
        if (!split.call || evidence.trace.fingerprint(split.call).op == Op::comm_free) continue;
        if (end == End::log_ends) {
            check_log_end(evidence, book, split);
        } else if (end == End::unproven) {
            check_time_out(evidence, book, split);
        } else {
            // Members that have not come yet may be about to, so it takes half of all to show that a call is extra.
            const bool half_lack_it = 2 * std::ssize(members) >= evidence.trace.comms[id].size();
            const bool may_be_extra = end == End::finished && half_lack_it && column < open_columns_of(evidence, id);
            if (end == End::finished)
                split.parted_at = parted_for_good(evidence, id, column, members.front(), split.having.front());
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
