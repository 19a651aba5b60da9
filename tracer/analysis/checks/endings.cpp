#include <algorithm>
#include <csignal>
#include <map>

#include "analysis/call_fields.hpp"
#include "analysis/checks/checks.hpp"
#include "model/text.hpp"

namespace lockstep {
namespace {

constexpr size_t most_ranks_named = 6;

// The collective that a process is blocked in or waits on, as opposed to the last one before a point-to-point call.
CallRef blocking_collective(const Evidence& evidence, ProcessId process) {
    const Standing& standing = evidence.analysis.waits[process];
    const bool open = standing.call && (!evidence.trace.exit_ns(standing.call) || evidence.error(standing.call));
    return standing.blocked && open ? standing.call : CallRef{};
}

std::vector<int32_t> ranks_of(const Trace& trace, const std::vector<ProcessId>& processes) {
    std::vector<int32_t> ranks;
    ranks.reserve(processes.size());
    for (const ProcessId process : processes) ranks.push_back(trace.processes[process].rank);
    std::ranges::sort(ranks);
    return ranks;
}

// Rows say where the stuck ranks stand; the message says whom the suspects wait for.
Case deadlock_of(const Evidence& evidence, const std::vector<ProcessId>& suspects) {
    const Trace& trace = evidence.trace;
    const WaitGraph& waits = evidence.analysis.waits;
    const auto in_collective = std::ranges::find_if(
        suspects, [&](ProcessId id) { return static_cast<bool>(blocking_collective(evidence, id)); });
    Case found = in_collective == suspects.end()
                     ? case_titled(Kind::deadlock, Severity::error, "")
                     : case_of_call(evidence, Kind::deadlock, Severity::error, waits[*in_collective].call);
    Finding& finding = found.finding;
    found.fallout = Fallout::on_its_ranks;
    finding.world = trace.processes[suspects.front()].world;
    finding.suspects = ranks_of(trace, suspects);
    finding.title = (suspects.size() == 1 ? "deadlock of " : "deadlock between ") + ranks_text(finding.suspects);
    std::map<std::string, size_t> group_of_text;
    for (const ProcessId id : suspects) {
        const Standing& standing = waits[id];
        const CallRef call = blocking_collective(evidence, id);
        const std::string text = standing.blocked ? standing.text : whereabouts(evidence, id);
        found.marks.push_back({id, call.index});
        found.time_ns =
            std::max(found.time_ns, trace.processes[id].last_seen_ns + evidence.analysis.clocks[id].offset_ns);
        const auto [entry, added] = group_of_text.try_emplace(text, finding.groups.size());
        if (added) finding.groups.push_back({.call = call, .remark = text});
        finding.groups[entry->second].ranks.push_back(trace.processes[id].rank);
        if (!added || finding.groups.size() > most_ranks_named || !standing.blocked) continue;
        std::vector<ProcessId> awaited;
        std::ranges::copy_if(standing.waits_for, std::back_inserter(awaited),
                             [&](ProcessId other) { return std::ranges::binary_search(suspects, other); });
        if (awaited.empty()) continue;
        finding.message += (finding.message.empty() ? "" : "; ") +
                           ("rank " + std::to_string(trace.processes[id].rank)) + " waits for " +
                           (standing.any && awaited.size() > 1 ? "any of " : "") + ranks_text(ranks_of(trace, awaited));
        if (call) finding.message += " in " + call_fields(trace, call)[Field::operation];
        if (!call) finding.message += " " + text.substr(0, text.find(' ', 3));
    }
    for (RankGroup& group : finding.groups) std::ranges::sort(group.ranks);
    finding.message = sentence(finding.message);
    // Where most of them stand in one collective, those elsewhere went astray.
    const RankGroup& largest =
        *std::ranges::max_element(finding.groups, {}, [](const RankGroup& group) { return group.ranks.size(); });
    if (largest.call && 2 * largest.ranks.size() > suspects.size() && finding.groups.size() > 1) {
        std::erase_if(finding.suspects, [&](int32_t rank) { return std::ranges::binary_search(largest.ranks, rank); });
    }
    return found;
}

void add_bystanders(const Evidence& evidence, Case& found) {
    std::vector<ProcessId> bystanders;
    for (ProcessId id = 0; id < evidence.trace.processes.size(); ++id) {
        const Standing& standing = evidence.analysis.waits[id];
        if (!standing.stuck || standing.in_cycle || evidence.trace.processes[id].world != found.finding.world) continue;
        if (!std::ranges::binary_search(found.finding.suspects, evidence.trace.processes[id].rank))
            bystanders.push_back(id);
    }
    if (!bystanders.empty())
        found.finding.notes.push_back("Also held up: " + ranks_text(ranks_of(evidence.trace, bystanders)) + ".");
}

// A library that loses a peer gives up, with abort() or with an error that blames no argument.
bool library_gave_up(const Evidence& evidence, CallRef call) {
    if (const CallError* const error = evidence.error(call)) return error->error_class == ErrorClass::other;
    const Ending ending = evidence.process(call).ending;
    return ending.kind == EndKind::crashed && ending.code == SIGABRT;
}

// "rank 1 crashed with SIGSEGV and rank 3 aborted"
std::string deaths_text(const Evidence& evidence, const std::vector<CallRef>& calls) {
    std::map<std::string, std::vector<ProcessId>> by_ending;
    for (const CallRef call : calls) by_ending[ending_text(evidence.process(call).ending)].push_back(call.process);
    std::string text;
    for (const auto& [ending, processes] : by_ending)
        text += (text.empty() ? "" : " and ") + ranks_text(ranks_of(evidence.trace, processes)) + " " + ending;
    return text;
}

void report_death(const Evidence& evidence, Casebook& book, std::vector<CallRef> calls) {
    const Trace& trace = evidence.trace;
    // Whether the peers of a dead rank notice it before the launcher ends them is up to the scheduler.
    const auto gave_up = [&](CallRef call) { return library_gave_up(evidence, call); };
    if (!std::ranges::all_of(calls, gave_up)) std::erase_if(calls, gave_up);
    const CallRef first = calls.front();
    const Comm& comm = trace.comms[trace.context(first).comm];
    std::vector<int32_t> members;
    members.reserve(calls.size());
    for (const CallRef call : calls) members.push_back(static_cast<int32_t>(trace.context(call).member));
    std::ranges::sort(members);
    // MPI also aborts a rank when a peer is killed from outside.
    const CallError* const error = evidence.error(first);
    const bool maybe_peer = error && error->error_class == ErrorClass::other &&
                            std::ranges::any_of(trace.processes, [](const Process& process) {
                                return process.ending.kind == EndKind::killed;
                            });
    Case found = case_of_call(evidence, Kind::died_in_call, maybe_peer ? Severity::warning : Severity::error, first);
    found.fallout = Fallout::on_its_ranks;
    add_column(evidence, found, members);
    std::string& message = found.finding.message;
    message = sentence(deaths_text(evidence, calls) + " inside the call");
    if (error && !error->text.empty())
        message += " " + sentence("the library said: " + error->text.substr(0, error->text.find('\n')));
    if (found.finding.column != no_id && comm.matchable) {
        const std::vector<CallRef> column =
            evidence.analysis.alignments[found.finding.comm].calls_at(trace, found.finding.column);
        const bool all_came = std::ranges::count(column, CallRef{}) == 0;
        if (!Judge{trace, comm}.verdict(column))
            message +=
                all_came ? " The arguments agree on all ranks." : " The arguments agree on the ranks that had come.";
    }
    book.add(std::move(found));
}

}  // namespace

void check_deadlocks(const Evidence& evidence, Casebook& book) {
    constexpr size_t most_cases = 32;
    const Trace& trace = evidence.trace;
    const WaitGraph& waits = evidence.analysis.waits;
    std::map<uint32_t, std::vector<ProcessId>> knots;
    for (ProcessId id = 0; id < waits.size(); ++id) {
        if (waits[id].in_cycle) knots[waits[id].cycle].push_back(id);
        // A message that a rank never sent before it ended. Collectives that it missed are the order check's.
        if (!waits[id].stuck || waits[id].in_cycle || waits[id].for_ns < lasting_wait_ns ||
            blocking_collective(evidence, id))
            continue;
        for (const ProcessId other : waits[id].waits_for) {
            const Process& peer = trace.processes[other];
            if (waits[other].blocked || peer.ending.kind == EndKind::running || peer.ending.kind == EndKind::killed)
                continue;
            if (evidence.seen_after_ns(id, other, peer.last_seen_ns) < lasting_wait_ns) continue;
            if (knots[other].empty()) knots[other].push_back(other);
            knots[other].push_back(id);
        }
    }
    size_t cases = 0;
    for (auto& [key, suspects] : knots) {
        if (++cases > most_cases) break;
        std::ranges::sort(suspects);
        Case found = deadlock_of(evidence, suspects);
        add_bystanders(evidence, found);
        book.add(std::move(found));
    }
}

void check_deaths(const Evidence& evidence, Casebook& book) {
    const Trace& trace = evidence.trace;
    std::map<std::pair<CommId, uint32_t>, std::vector<CallRef>> by_column;
    for (ProcessId id = 0; id < trace.processes.size(); ++id) {
        const Process& process = trace.processes[id];
        if (process.ending.kind != EndKind::crashed && process.ending.kind != EndKind::aborted) continue;
        const CallRef call = blocking_collective(evidence, id);
        if (!call || trace.context(call).comm == no_id) continue;
        // Another thread, or an error handler, may have ended the process on purpose.
        if (trace.fingerprint({id, process.calls.size() - 1}).op == Op::abort && !evidence.error(call)) continue;
        const CommId comm = trace.context(call).comm;
        by_column[{comm, evidence.analysis.alignments[comm].column_of(trace, call)}].push_back(call);
    }
    constexpr size_t most_cases = 32;
    size_t cases = 0;
    for (const auto& [column, calls] : by_column) {
        if (++cases <= most_cases) report_death(evidence, book, calls);
    }
}

}  // namespace lockstep
