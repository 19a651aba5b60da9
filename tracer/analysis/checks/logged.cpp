// What another tool's log says of a job's end. It shows less than a recording: some ranks, some arguments, one moment.
#include "analysis/checks/logged.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "analysis/checks/split.hpp"
#include "analysis/matching/lanes.hpp"
#include "analysis/thresholds.hpp"
#include "analysis/unwinding.hpp"
#include "model/logged_failure.hpp"

namespace lockstep {
namespace {

bool is_known(const Trace& trace, CallRef call) { return trace.fingerprint(call).op != Op::unknown; }

// The earliest call on each communicator at which a member stands.
std::map<CommId, CallRef> first_waits(const Evidence& evidence) {
    std::map<CommId, CallRef> calls;
    for (ProcessId id = 0; id < evidence.trace.processes.size(); ++id) {
        const CallRef call = evidence.blocking_collective(id);
        if (!call || !evidence.trace.followed(call)) continue;
        CallRef& first = calls.try_emplace(evidence.trace.context(call).comm, call).first->second;
        const auto key = [&](CallRef each) {
            return std::tuple{evidence.trace.seq(each), !evidence.error(each), !is_known(evidence.trace, each)};
        };
        if (key(call) < key(first)) first = call;
    }
    return calls;
}

// The number of the latest call that shows all members to have come, whatever their own logs say; 0 if none does.
int64_t last_meeting_before(const Trace& trace, CallRef call) {
    const Member& own = trace.comms[trace.context(call).comm].members[trace.context(call).member];
    for (uint32_t position = own.calls.position_of_call(call.index).value_or(0); position-- > 0;) {
        const Op op = trace.fingerprint({call.process, own.calls.calls()[position]}).op;
        if (op != Op::unknown && info(op).synchronises) return own.calls.seq_at(position);
    }
    return 0;
}

// A member that waits elsewhere is held up, and not absent.
void check_absence(const Evidence& evidence, Casebook& book, CommId id, CallRef call) {
    const Trace& trace = evidence.trace;
    if (std::ranges::count(trace.gaps, GapKind::cut_short, &Gap::kind) > 0) return;
    const Alignment& alignment = evidence.analysis.alignments[id];
    Split split = split_at(evidence, id, alignment.column_of(trace, call));
    split.call = call;
    const int64_t met = last_meeting_before(trace, call);
    std::stable_partition(split.having.begin(), split.having.end(),
                          [&](int32_t member) { return std::cmp_equal(member, trace.context(call).member); });
    for (int32_t member = 0; member < trace.comms[id].size(); ++member) {
        const Member& who = trace.comms[id].members[member];
        if (who.process == no_id || alignment.call_from(trace, member, split.column)) continue;
        const bool may_be_lost = who.calls.empty() && !trace.processes[who.process].losses.empty();
        const int64_t last_seq = who.calls.empty() ? 0 : who.calls.seq_at(who.calls.size() - 1);
        if (!may_be_lost && last_seq >= met && !evidence.standing(who.process).blocked) split.lacking.push_back(member);
    }
    Case* const found = split.lacking.empty() ? nullptr : open_split(evidence, book, split, Blame::lacking);
    if (!found) return;
    auto& absence = std::get<Absence>(found->particulars);
    std::ranges::sort(absence.having);
    absence.sequel = evidence.error(call) ? Absence::Sequel::gave_up : Absence::Sequel::log_ends;
    found->in_doubt = false;
}

// To finish a call and the next, a member needs the others to have finished the first.
void check_step(const Evidence& evidence, Casebook& book, CommId id, CallRef call) {
    const Trace& trace = evidence.trace;
    if (!is_known(trace, call) || !evidence.error(call)) return;
    Members behind, ahead;
    CallRef later;
    for (int32_t member = 0; member < trace.comms[id].size(); ++member) {
        const ProcessId process = trace.comms[id].members[member].process;
        const CallRef own = process == no_id ? CallRef{} : evidence.blocking_collective(process);
        if (!own || trace.context(own).comm != id) continue;
        if (trace.seq(own) == trace.seq(call)) behind.push_back(member);
        // A log that has the calls between lets the other checks compare them.
        const CallRef theirs = evidence.analysis.alignments[id].call_at(
            trace, member, evidence.analysis.alignments[id].column_of(trace, call));
        if (trace.seq(own) <= trace.seq(call) + 1 || !is_known(trace, own) || (theirs && is_known(trace, theirs)))
            continue;
        ahead.push_back(member);
        later = later ? later : own;
    }
    if (ahead.empty()) return;
    const Comm& comm = trace.comms[id];
    Case found = case_of_call(evidence, {Kind::call_mismatch}, call,
                              UnseenCause{world_ranks(comm, ahead), world_ranks(comm, behind), trace.seq(later)});
    Members suspects = behind.size() <= ahead.size() ? behind : ahead;
    if (behind.size() == ahead.size()) suspects.insert(suspects.end(), ahead.begin(), ahead.end());
    found.finding.suspects = world_ranks(comm, suspects);
    found.unless.error = true;
    book.add(std::move(found));
}

// The ranks that a send or a receive waits for, and that have nothing queued.
Ranks idle_peers(const Evidence& evidence) {
    std::set<ProcessId> idle;
    for (ProcessId id = 0; id < evidence.trace.processes.size(); ++id) {
        const Standing& standing = evidence.standing(id);
        // Part of a batch may have gone through.
        if (!standing.blocked || evidence.blocking_collective(id) || standing.any) continue;
        for (const ProcessId peer : standing.waits_for) {
            const Process& process = evidence.trace.processes[peer];
            if (!evidence.standing(peer).blocked && process.exits_known) idle.insert(peer);
        }
    }
    return ranks_of(evidence.trace, std::vector(idle.begin(), idle.end()));
}

bool has_all_members(const Evidence& evidence, CallRef call) {
    const Alignment& alignment = evidence.analysis.alignments[evidence.trace.context(call).comm];
    const std::vector<CallRef> calls = alignment.calls_at(evidence.trace, alignment.column_of(evidence.trace, call));
    return calls.size() > 1 && std::ranges::all_of(calls, [&](CallRef each) {
               return each && (evidence.trace.exit_ns(each) || evidence.blocking_collective(each.process) == each);
           });
}

// Where nothing else explains why ranks stand still or gave up.
void check_standstill(const Evidence& evidence, Casebook& book, const std::map<CommId, CallRef>& waits) {
    const Trace& trace = evidence.trace;
    StuckCall stuck;
    bool any_blocked = false;
    for (ProcessId id = 0; id < trace.processes.size(); ++id) {
        const bool blocked = evidence.standing(id).blocked;
        any_blocked |= blocked;
        const bool tells_more = stuck.gave_up == no_id || (blocked && !evidence.standing(stuck.gave_up).blocked);
        if (failure_of(trace.processes[id]) && tells_more) stuck.gave_up = id;
    }
    if (!any_blocked && stuck.gave_up == no_id) return;
    CallRef call;
    std::tuple<bool, bool, bool, int64_t> best;
    for (const auto& [comm, first] : waits) {
        const auto recorded =
            std::ranges::count_if(trace.comms[comm].members, [](const Member& each) { return each.process != no_id; });
        // A call that lacks nobody holds up the others.
        const std::tuple key{!has_all_members(evidence, first), !evidence.error(first), recorded < 2, trace.seq(first)};
        if (!call || key < best) std::tie(call, best) = std::pair{first, key};
    }
    if (call && evidence.error(call)) stuck.gave_up = call.process;
    const Ranks idle = idle_peers(evidence);
    const bool mismatch = stuck.gave_up != no_id && failure_of(trace.processes[stuck.gave_up])->what == logged_mismatch;
    const Charge charge{mismatch       ? Kind::call_mismatch
                        : idle.empty() ? Kind::stuck_call
                                       : Kind::missing_rank,
                        stuck.gave_up == no_id ? Severity::warning : Severity::error};
    Case found = call && idle.empty() ? case_of_call(evidence, charge, call, stuck) : case_of_run(charge, stuck);
    found.finding.suspects = idle;
    found.unless.error = true;
    book.add(std::move(found));
}

// PyTorch, or its analyser, saw a difference that the log's fields do not show. The error's code is the other rank.
bool check_refusals(const Evidence& evidence, Casebook& book) {
    const Trace& trace = evidence.trace;
    std::map<std::pair<int64_t, CommId>, std::vector<CallRef>> by_place;
    for (ProcessId id = 0; id < trace.processes.size(); ++id) {
        for (const auto& [index, detail] : trace.processes[id].details) {
            if (!detail.error || detail.error->error_class == ErrorClass::other) continue;
            const CallRef call{id, index};
            const CommId comm = trace.context(call).comm;
            by_place[{trace.seq(call), trace.comms[comm].size() > 1 ? comm : no_id}].push_back(call);
        }
    }
    if (by_place.empty()) return false;
    const std::vector<CallRef>& calls = by_place.begin()->second;
    const bool amounts = evidence.error(calls.front())->error_class == ErrorClass::truncated;
    Case found =
        case_of_call(evidence, {amounts ? Kind::count_mismatch : Kind::call_mismatch}, calls.front(), LibraryError{});
    std::set<int32_t> suspects;
    for (const CallRef call : calls) suspects.insert({trace.rank(call), evidence.error(call)->code});
    suspects.erase(unknown_rank);
    for (const CallRef call : calls) add_suspect(evidence, found, call);
    found.finding.suspects.assign(suspects.begin(), suspects.end());
    found.unless.error = true;
    book.add(std::move(found));
    return true;
}

}  // namespace

void check_logged_end(const Evidence& evidence, Casebook& book) {
    const std::map<CommId, CallRef> waits = first_waits(evidence);
    const size_t cases_before = book.cases().size();
    for (const auto& [comm, call] : waits) {
        if (book.cases().size() >= cases_before + threshold::most_outcomes) break;
        check_absence(evidence, book, comm, call);
        check_step(evidence, book, comm, call);
    }
    if (!check_refusals(evidence, book) && book.cases().size() == cases_before) check_standstill(evidence, book, waits);
}

}  // namespace lockstep
