// Processes that came to a bad end: inside a collective, outside any, or by a signal from elsewhere.
#include <algorithm>
#include <csignal>
#include <limits>
#include <map>

#include "analysis/checks/checks.hpp"
#include "analysis/checks/parting.hpp"
#include "analysis/thresholds.hpp"
#include "analysis/unwinding.hpp"
#include "analysis/whereabouts.hpp"
#include "model/hash.hpp"
#include "model/path.hpp"

namespace lockstep {
namespace {

bool called_abort(const Trace& trace, ProcessId id) {
    const CallLog& calls = trace.processes[id].calls;
    return !calls.empty() && trace.fingerprint({id, calls.size() - 1}).op == Op::abort;
}

// A wait for several calls ends with the failure of any, so one whose arguments disagree is the likeliest.
CallRef likeliest_to_fail(const Evidence& evidence, CallRef awaited) {
    const Trace& trace = evidence.trace;
    for (const Wait& wait : evidence.process(awaited).waits) {
        if (std::ranges::count(wait.targets, awaited.index, &WaitTarget::call) == 0) continue;
        for (const WaitTarget& target : wait.targets) {
            const CallRef call{awaited.process, target.call};
            const CommId comm = target.call == no_id ? no_id : trace.context(call).comm;
            if (comm == no_id || !trace.comms[comm].matchable) continue;
            const Alignment& alignment = evidence.analysis.alignments[comm];
            const uint32_t column = alignment.column_of(trace, call);
            if (column != no_id &&
                has_error(Judge{trace, trace.comms[comm]}.verdict(alignment.calls_at(trace, column))))
                return call;
        }
    }
    return awaited;
}

// The collective in which a process crashed or was aborted.
CallRef fatal_call(const Evidence& evidence, ProcessId id) {
    const Trace& trace = evidence.trace;
    const CallRef call = evidence.blocking_collective(id);
    if (evidence.fate(id) != Fate::died || !call || trace.context(call).comm == no_id) return {};
    if (evidence.standing(id).queued || (evidence.standing(id).gave_up && !evidence.error(call))) return {};
    if (evidence.error(call)) return call;
    // Another thread may have failed meanwhile, or an earlier failure led to this call.
    if (const Failure* const failure = failure_of(trace.processes[id]); failure && !failure->unwinding) {
        const bool on_its_thread = failure->thread == trace.context(call).thread || failure->thread == no_id;
        return on_its_thread && failure->time_ns >= trace.enter_ns(call) ? call : CallRef{};
    }
    return called_abort(trace, id) ? CallRef{} : call;
}

// A library that loses a peer gives up, with abort() or with an error that blames no argument.
bool library_gave_up(const Evidence& evidence, CallRef call) {
    if (const CallError* const error = evidence.error(call)) return error->error_class == ErrorClass::other;
    const Ending ending = evidence.process(call).ending;
    return ending.kind == EndKind::crashed && ending.code == SIGABRT;
}

Death::Arguments arguments_in(const Evidence& evidence, const Finding& finding) {
    const Comm& comm = evidence.trace.comms[finding.comm];
    if (finding.column == no_id || !comm.matchable) return Death::Arguments::not_cleared;
    const std::vector<CallRef> calls =
        evidence.analysis.alignments[finding.comm].calls_at(evidence.trace, finding.column);
    if (Judge{evidence.trace, comm}.verdict(calls)) return Death::Arguments::not_cleared;
    return std::ranges::count(calls, CallRef{}) == 0 ? Death::Arguments::agree : Death::Arguments::agree_so_far;
}

Case death_in(const Evidence& evidence, std::vector<CallRef> calls) {
    // Whether the peers of a dead rank notice it before the launcher ends them is up to the scheduler.
    const auto gave_up = [&](CallRef call) { return library_gave_up(evidence, call); };
    if (!std::ranges::all_of(calls, gave_up)) std::erase_if(calls, gave_up);
    // MPI also aborts a rank when a peer is killed from outside.
    const CallError* const error = evidence.error(calls.front());
    const bool maybe_peer = error && error->error_class == ErrorClass::other && evidence.any_process(Fate::killed);
    Case found =
        case_of_call(evidence, {Kind::died_in_call, maybe_peer ? Severity::warning : Severity::error}, calls.front());
    found.fallout = Fallout::on_its_ranks;
    add_column(evidence, found, members_of(evidence.trace, calls));
    Death death{.arguments = arguments_in(evidence, found.finding)};
    for (const CallRef call : calls) death.processes.push_back(call.process);
    found.particulars = std::move(death);
    return found;
}

bool vanished(const Process& process) { return process.ending.kind == EndKind::killed && process.ending.code == 0; }

// A process that failed in no collective.
struct Downfall {
    enum class Part : uint8_t {
        cause,
        exit,    // it left with a status, as programs do on purpose, while others were at work
        victim,  // its library had given up on the others
    };

    ProcessId process = no_id;
    Part part = Part::cause;
    int64_t time_ns = 0;  // on the corrected clock
    uint64_t likeness = 0;
};

// Handling an exception is no failure, unless the rank's next call then met others that knew nothing of it.
bool went_astray_unwinding(const Evidence& evidence, ProcessId id) {
    const Trace& trace = evidence.trace;
    const CallRef call{id, first_unwinding_call(trace, id)};
    if (call.index >= trace.processes[id].calls.size() || trace.context(call).comm == no_id) return false;
    const CommId comm = trace.context(call).comm;
    const uint32_t column = evidence.analysis.alignments[comm].column_of(trace, call);
    if (column == no_id) return false;
    const std::vector<CallRef> calls = evidence.analysis.alignments[comm].calls_at(trace, column);
    const auto shares_it = [&](CallRef theirs) {
        return theirs && first_unwinding_call(trace, theirs.process) <= theirs.index;
    };
    if (std::ranges::all_of(calls, shares_it)) return false;
    const bool met_others =
        are_apart(evidence, trace.comms[comm], calls) && has_error(Judge{trace, trace.comms[comm]}.verdict(calls));
    return met_others || (evidence.standing(id).hangs() &&
                          (evidence.blocking_collective(id) == call || are_apart(evidence, trace.comms[comm], calls)));
}

const Failure* fatal_failure(const Evidence& evidence, ProcessId id) {
    const Failure* const failure = failure_of(evidence.trace.processes[id]);
    return failure && failure->unwinding && !went_astray_unwinding(evidence, id) ? nullptr : failure;
}

// What had happened to the job's other processes.
struct Peers {
    bool any_blocked = false;
    bool any_killed = false;
    bool any_vanished = false;
    int64_t first_signal_ns = std::numeric_limits<int64_t>::max();  // from outside, on the corrected clock
};

Peers peers_in(const Evidence& evidence, int32_t world) {
    Peers peers;
    for (ProcessId id = 0; id < evidence.trace.processes.size(); ++id) {
        const Process& process = evidence.trace.processes[id];
        if (process.world != world) continue;
        peers.any_blocked |= evidence.standing(id).in_mid_call();
        peers.any_killed |= evidence.fate(id) == Fate::killed;
        peers.any_vanished |= vanished(process);
        if (evidence.fate(id) != Fate::killed || vanished(process)) continue;
        const ClockCorrection& clock = evidence.analysis.clocks[id];
        peers.first_signal_ns =
            std::min(peers.first_signal_ns, process.last_seen_ns + clock.offset_ns + clock.error_ns);
    }
    return peers;
}

std::optional<Downfall> downfall_of(const Evidence& evidence, ProcessId id, const Peers& peers) {
    const Trace& trace = evidence.trace;
    const Process& process = trace.processes[id];
    const Failure* const failure = fatal_failure(evidence, id);
    const Standing& standing = evidence.standing(id);
    const bool gave_status = standing.fate == Fate::failed && !standing.finalizing && !standing.blocked;
    const SiteId line = gave_status ? own_frame_of(trace, last_stack_of(trace, id)) : no_id;
    const bool from_a_line = line != no_id && !trace.sites[line].file.empty();
    const bool stopped_by_library = from_a_line && is_inside_library(trace, id);
    // Launchers also kill ranks that are about to exit in the same way.
    const bool left_early =
        stopped_by_library || (gave_status && (peers.any_blocked || (from_a_line && peers.any_killed)));
    if ((!failure && standing.fate != Fate::died && !left_early) || fatal_call(evidence, id)) return std::nullopt;
    if (standing.fate == Fate::stopped || process.imported) return std::nullopt;

    const int64_t time_ns = failure ? failure->time_ns : process.last_seen_ns;
    const CallRef abandoned = abandoned_call(trace, id);
    Downfall downfall{id, Downfall::Part::cause, time_ns + evidence.analysis.clocks[id].offset_ns};
    // Once a job is being killed, its ranks fail in all manner of ways.
    if (downfall.time_ns > peers.first_signal_ns) return std::nullopt;
    if (abandoned ? trace.enter_ns(abandoned) < time_ns : standing.gave_up) {
        if (peers.any_vanished) return std::nullopt;
        downfall.part = Downfall::Part::victim;
    } else if (!failure && standing.fate == Fate::failed && !stopped_by_library) {
        downfall.part = Downfall::Part::exit;
    }
    downfall.likeness = failure ? hash_of(hash_text(failure->what), place_of(path_of(trace, no_id, failure->stack)))
                                : hash_of(process.ending.kind, process.ending.code,
                                          place_of(path_of(trace, no_id, last_stack_of(trace, id))));
    return downfall;
}

std::vector<Downfall> downfalls_in(const Evidence& evidence) {
    const Trace& trace = evidence.trace;
    std::map<int32_t, Peers> by_world;
    std::vector<Downfall> downfalls;
    for (ProcessId id = 0; id < trace.processes.size(); ++id) {
        const auto [peers, added] = by_world.try_emplace(trace.processes[id].world);
        if (added) peers->second = peers_in(evidence, peers->first);
        if (const std::optional<Downfall> downfall = downfall_of(evidence, id, peers->second))
            downfalls.push_back(*downfall);
    }
    std::ranges::stable_sort(downfalls, {}, [](const Downfall& each) { return std::pair{each.part, each.time_ns}; });
    return downfalls;
}

Mark end_of(const Trace& trace, ProcessId id) {
    const CallIndex first = first_unwinding_call(trace, id);
    return {id, first < trace.processes[id].calls.size() ? first : no_id};
}

Case failure_of_ranks(const Evidence& evidence, const std::vector<Downfall>& alike, const Downfall& first_of_all) {
    const Trace& trace = evidence.trace;
    const Downfall& first = alike.front();
    RankFailure particulars{.victims = first.part == Downfall::Part::victim};
    for (const Downfall& each : alike) particulars.processes.push_back(each.process);
    Case found = case_of_run({Kind::rank_failed}, particulars);
    found.finding.world = trace.processes[first.process].world;
    found.finding.suspects = ranks_of(trace, particulars.processes);
    found.time_ns = first.time_ns;
    found.fallout = Fallout::on_its_ranks;
    found.unless.error = first.part != Downfall::Part::cause;
    for (const Downfall& each : alike) found.marks.push_back(end_of(trace, each.process));

    // Once a rank is gone, its peers fail in all manner of ways.
    const ProcessId lost = first_of_all.process;
    const int64_t lost_ns = trace.processes[lost].last_seen_ns + evidence.analysis.clocks[lost].offset_ns;
    const bool came_after = first.time_ns > lost_ns || evidence.standing(first.process).in_mid_call();
    if (first.likeness != first_of_all.likeness && !is_alive(evidence.fate(lost)) && came_after)
        found.marks.push_back(end_of(trace, lost));
    return found;
}

}  // namespace

void check_deaths(const Evidence& evidence, Casebook& book) {
    const Trace& trace = evidence.trace;
    std::map<std::pair<CommId, uint32_t>, std::vector<CallRef>> by_column;
    for (ProcessId id = 0; id < trace.processes.size(); ++id) {
        const CallRef fatal = fatal_call(evidence, id);
        if (!fatal) continue;
        const CallRef call = likeliest_to_fail(evidence, fatal);
        const CommId comm = trace.context(call).comm;
        by_column[{comm, evidence.analysis.alignments[comm].column_of(trace, call)}].push_back(call);
    }
    size_t cases = 0;
    for (const auto& [column, calls] : by_column) {
        if (++cases <= threshold::most_outcomes) book.add(death_in(evidence, calls));
    }
}

void check_failures(const Evidence& evidence, Casebook& book) {
    std::map<std::pair<int32_t, uint64_t>, size_t> group_of;
    std::map<int32_t, Downfall> first_of_world;
    std::vector<std::vector<Downfall>> groups;
    for (const Downfall& downfall : downfalls_in(evidence)) {
        const int32_t world = evidence.trace.processes[downfall.process].world;
        const Downfall& first = first_of_world.try_emplace(world, downfall).first->second;
        if (downfall.part != first.part) continue;
        const auto [entry, added] = group_of.try_emplace({world, downfall.likeness}, groups.size());
        if (added) groups.emplace_back();
        groups[entry->second].push_back(downfall);
    }
    groups.resize(std::min(groups.size(), threshold::most_outcomes));
    for (const std::vector<Downfall>& alike : groups) {
        const int32_t world = evidence.trace.processes[alike.front().process].world;
        book.add(failure_of_ranks(evidence, alike, first_of_world[world]));
    }
}

void check_interruption(const Evidence& evidence, Casebook& book) {
    if (!evidence.any_process(Fate::killed)) return;
    Interruption interruption;
    for (ProcessId id = 0; id < evidence.trace.processes.size(); ++id) {
        const Process& process = evidence.trace.processes[id];
        if (vanished(process) && !has_gap(process, GapKind::cut_short)) interruption.vanished.push_back(id);
    }
    if (2 * interruption.vanished.size() > evidence.trace.processes.size()) interruption.vanished.clear();
    Case found = case_of_run({Kind::died_in_call, Severity::note}, std::move(interruption));
    found.unless = {.error = true, .outcome = true};
    book.add(std::move(found));
}

}  // namespace lockstep
