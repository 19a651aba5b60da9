#include <algorithm>

#include "analysis/checks/checks.hpp"
#include "analysis/checks/habits.hpp"
#include "analysis/checks/modules.hpp"
#include "analysis/checks/parting.hpp"
#include "analysis/checks/split.hpp"
#include "analysis/thresholds.hpp"
#include "rules/own_arguments.hpp"

namespace lockstep {
namespace {

bool same_place(const Evidence& evidence, const std::vector<CallRef>& calls) {
    uint64_t place = 0;
    for (const CallRef call : calls) {
        if (!call) continue;
        const uint64_t own = evidence.likenesses.of(call).place;
        if (own == 0 || (place != 0 && own != place)) return false;
        place = own;
    }
    return true;
}

// A rank that hangs at once leaves no later calls to line up, but earlier rounds of a loop still give a hint.
void add_hint_from_history(const Evidence& evidence, const Comm& comm, const std::vector<CallRef>& calls,
                           const Members& suspects, BrokenRule& broken) {
    const CallRef first = *std::ranges::find_if(calls, [](CallRef call) { return static_cast<bool>(call); });
    const Lane& lane = comm.members[evidence.trace.context(first).member].calls;
    const uint32_t now = lane.position_of_call(first.index).value_or(0);
    const uint32_t reach = std::min(now, threshold::history_columns(comm.size()));
    const CallRef usual = usual_next_call(evidence, first.process, lane.calls().subspan(now - reach, reach));
    if (!usual) return;
    Members others;
    for (int32_t member = 0; member < std::ssize(calls); ++member) {
        if (calls[member] && evidence.likenesses.of(calls[member]).place != evidence.likenesses.of(usual).place)
            others.push_back(member);
    }
    const bool all_differ = std::ssize(others) == std::ssize(calls) - std::ranges::count(calls, CallRef{});
    // Where the majority has left the habit, its loop has simply ended.
    if (others.empty() || all_differ || !std::ranges::includes(suspects, others)) return;
    broken.usual_call = usual;
    broken.unusual_ranks = world_ranks(comm, others);
}

// One rank may make as single calls what another makes as the parts of a composite: a C rank among Python ranks.
bool parts_match_single_calls(const Evidence& evidence, const Comm& comm, const std::vector<CallRef>& calls) {
    std::vector<CallRef> flat = calls;
    for (size_t member = 0; member < calls.size(); ++member) {
        if (!calls[member] || evidence.trace.context(calls[member]).nesting != Nesting::composite) continue;
        const Lane& parts = comm.members[member].parts;
        const std::optional<uint32_t> position = parts.position_of_seq(evidence.trace.seq(calls[member]));
        if (!position) return false;
        flat[member].index = parts.calls()[*position];
    }
    const bool all_finished = std::ranges::all_of(comm.members, [&](const Member& member) {
        return member.process != no_id && evidence.standing(member.process).finalizing && !member.calls.empty();
    });
    if (flat == calls || Judge{evidence.trace, comm}.verdict(flat)) return false;
    // Only the end shows whether they made as many calls. Until then it is enough that these have returned.
    if (!all_finished) {
        return evidence.trace.running() &&
               std::ranges::all_of(calls, [&](CallRef call) { return !call || evidence.trace.exit_ns(call); });
    }
    const auto numbered = [](const Member& member) {
        const int64_t last_part = member.parts.empty() ? no_seq : member.parts.seq_at(member.parts.size() - 1);
        return std::max(last_part, member.calls.seq_at(member.calls.size() - 1));
    };
    return std::ranges::all_of(
        comm.members, [&](const Member& member) { return numbered(member) == numbered(comm.members.front()); });
}

// The call that a suspect made in this one's place, if the others then made the two the other way round.
CallRef swapped_with(const Evidence& evidence, CommId id, uint32_t column, const std::vector<CallRef>& calls,
                     int32_t suspect) {
    const auto other = std::ranges::find_if(calls, [&](CallRef call) {
        return call && evidence.likenesses.of(call).place != evidence.likenesses.of(calls[suspect]).place;
    });
    const Alignment& alignment = evidence.analysis.alignments[id];
    for (uint32_t later = column + 1; other != calls.end() && later <= column + threshold::furthest_swap_columns;
         ++later) {
        const CallRef put_off = alignment.call_at(evidence.trace, suspect, later);
        if (evidence.look_alike(put_off, *other) &&
            evidence.look_alike(calls[suspect], alignment.call_at(evidence.trace, other - calls.begin(), later)))
            return put_off;
    }
    return {};
}

CallRef first_refused(const Evidence& evidence, const std::vector<CallRef>& calls, const Members& suspects) {
    for (const int32_t suspect : suspects) {
        const CallError* const error = evidence.error(calls[suspect]);
        if (error && !error->text.empty()) return calls[suspect];
    }
    return {};
}

// As opposed to a fault that a call has on its own.
bool is_disagreement(Kind kind) { return traits_of(kind).rows_should_agree; }

// Where the ranks are in different calls, or have been for a while, their arguments are a symptom. Returns whether so.
bool open_parting(const Evidence& evidence, Casebook& book, CommId id, uint32_t column,
                  const std::vector<CallRef>& calls, const Fault& fault) {
    const Comm& comm = evidence.trace.comms[id];
    const bool by_path = fault.kind != Kind::op_mismatch;
    if (!is_disagreement(fault.kind) || (by_path && are_one_call(evidence, id, column, fault.kind))) return false;
    const Members strays = strays_in(evidence, comm, calls, by_path);
    if (strays.empty()) return false;
    const CallRef call = calls[strays.front()];
    const auto other = std::ranges::find_if(calls, [&](CallRef each) {
        return each && evidence.likenesses.of(each).deed() != evidence.likenesses.of(call).deed();
    });
    const uint32_t parted =
        other == calls.end() ? column : parted_for_good(evidence, id, column, strays.front(), other - calls.begin());
    if (!by_path && parted == column) return false;

    Case* const found = book.open({Kind::call_mismatch, fault.severity}, call, world_ranks(comm, strays));
    if (!found) return true;
    DifferentCalls different{.rule = {fault.message}};
    if (parted < column) {
        different.trouble_calls = {call, *other};
    } else {
        add_hint_from_history(evidence, comm, calls, strays, different.rule);
        different.might_be_one = might_be_one_call(evidence, comm, calls);
    }
    const int64_t repeats = found->finding.repeats;
    *found = case_of_parting(evidence, fault.severity, id, parted, strays, std::move(different));
    found->finding.repeats = repeats;
    if (had_trouble(evidence, comm, strays)) found->fallout = Fallout::on_its_ranks;
    return true;
}

// Through a library, the operations are not the user's choice. The loop may show that the strays stayed in one function
// for a call more than usual, or went straight to the one after the usual one.
std::optional<Blame> blame_by_habit(const Evidence& evidence, const Comm& comm, CallRef stray, CallRef usual) {
    const Trace& trace = evidence.trace;
    if (path_of(trace, stray).entries.empty() && path_of(trace, usual).entries.empty()) return std::nullopt;
    const auto neighbour = [&](CallRef call, int64_t step) {
        const Lane& lane = comm.members[trace.context(call).member].calls;
        const int64_t position = lane.position_of_call(call.index).value_or(0) + step;
        return position >= 0 && position < lane.size() ? CallRef{call.process, lane.calls()[position]} : CallRef{};
    };
    const auto same_line = [&](CallRef one, CallRef other) {
        return one && trace.site(one) && place_of(*trace.site(one)) == place_of(*trace.site(other));
    };
    // Both may fit. A second forward pass usually means that a backward pass was left out.
    const bool is_forward_pass = path_of(trace, stray).entries_text().ends_with("forward");
    if (same_line(neighbour(stray, -1), stray) && !same_line(usual, stray) && !is_forward_pass) return Blame::having;
    CallRef after = usual;
    while (after && evidence.likenesses.of(after).place == evidence.likenesses.of(usual).place)
        after = neighbour(after, 1);
    // The ranks that share one forward pass share its data too, so they do not run out of it one by one.
    const bool shares_forward_passes = after == stray && path_of(trace, usual).entries_text().ends_with("forward");
    if (shares_forward_passes && !path_of(trace, stray).entries.empty()) return Blame::having;
    const bool went_on = after && evidence.likenesses.of(after).deed() == evidence.likenesses.of(stray).deed();
    return went_on ? std::optional{Blame::lacking} : std::nullopt;
}

// Returns whether the mismatch of operations is a skipped or an extra call.
bool open_absence(const Evidence& evidence, Casebook& book, CommId id, uint32_t column,
                  const std::vector<CallRef>& calls, const Members& suspects) {
    const Comm& comm = evidence.trace.comms[id];
    BrokenRule hint;
    add_hint_from_history(evidence, comm, calls, suspects, hint);
    if (!hint.usual_call ||
        std::ranges::any_of(calls, [&](CallRef call) { return call && !evidence.trace.site(call); }))
        return false;
    Members strays, others;
    for (int32_t member = 0; member < std::ssize(calls); ++member) {
        if (!calls[member]) continue;
        (std::ranges::binary_search(hint.unusual_ranks, evidence.trace.rank(calls[member])) ? strays : others)
            .push_back(member);
    }
    const std::optional<Blame> blame = blame_by_habit(evidence, comm, calls[strays.front()], hint.usual_call);
    if (!blame) return false;
    const bool is_extra = blame == Blame::having;
    const Members& having = is_extra ? strays : others;
    Case* const found = open_split(evidence, book,
                                   {.comm = id,
                                    .column = column,
                                    .having = having,
                                    .lacking = is_extra ? others : strays,
                                    .call = calls[having.front()]},
                                   *blame);
    if (found) std::get<Absence>(found->particulars).sequel = Absence::Sequel::stopped_at_once;
    return true;
}

void open_faults(const Evidence& evidence, Casebook& book, CommId id, const FaultyColumn& faulty) {
    if (has_error(faulty.verdict) && open_module_fault(evidence, book, id, faulty.column)) return;
    const Comm& comm = evidence.trace.comms[id];
    const std::vector<CallRef> calls = evidence.analysis.alignments[id].calls_at(evidence.trace, faulty.column);
    for (const Fault& fault : *faulty.verdict) {
        if (fault.kind == Kind::op_mismatch && parts_match_single_calls(evidence, comm, calls)) continue;
        const bool is_tie = std::ssize(fault.suspects) == std::ssize(calls) - std::ranges::count(calls, CallRef{});
        const Members suspects =
            fault.kind == Kind::op_mismatch && is_tie ? strays_in(evidence, comm, calls, false) : fault.suspects;
        const int32_t member = suspects.front();
        const CallRef call = calls[member];
        const bool own = check_own_arguments(evidence.trace.fingerprint(call), seat_of(comm, member)).has_value();
        const bool between_places = !own && !same_place(evidence, calls);
        const bool may_be_misordered = between_places && fault.severity == Severity::error;
        const CallRef put_off =
            may_be_misordered ? swapped_with(evidence, id, faulty.column, calls, member) : CallRef{};
        if (between_places && !put_off && open_parting(evidence, book, id, faulty.column, calls, fault)) return;
        if (may_be_misordered && !put_off && fault.kind == Kind::op_mismatch &&
            open_absence(evidence, book, id, faulty.column, calls, suspects))
            return;
        const Kind kind = put_off ? Kind::op_mismatch : fault.kind;
        Case* const found = book.open({kind, fault.severity}, call, world_ranks(comm, suspects));
        if (!found) continue;
        if (kind == Kind::op_mismatch && had_trouble(evidence, comm, suspects)) found->fallout = Fallout::on_its_ranks;
        // A count that is too large can carry one buffer into another.
        if (kind == Kind::buffer_overlap && is_disagreement(faulty.verdict->front().kind))
            found->fallout = Fallout::on_its_comm;
        found->in_doubt = between_places;
        add_column(evidence, *found, suspects);
        auto& broken = found->particulars.emplace<BrokenRule>(BrokenRule{fault.message, put_off});
        // The column's other faults come from the swap too.
        if (put_off) return;
        if (may_be_misordered) add_hint_from_history(evidence, comm, calls, suspects, broken);
        broken.refused_call = first_refused(evidence, calls, suspects);
    }
}

}  // namespace

void check_arguments(const Evidence& evidence, Casebook& book) {
    for (CommId comm = 0; comm < evidence.matchings.size(); ++comm) {
        for (const FaultyColumn& faulty : evidence.matchings[comm].faulty) open_faults(evidence, book, comm, faulty);
    }
}

}  // namespace lockstep
