#include "analysis/device_queue.hpp"

#include <algorithm>
#include <csignal>
#include <map>
#include <set>

#include "analysis/losses.hpp"
#include "analysis/matching/lanes.hpp"
#include "analysis/standing.hpp"
#include "analysis/thresholds.hpp"
#include "analysis/unwinding.hpp"

namespace lockstep {
namespace {

bool uses_a_device(const Trace& trace, const Process& process) {
    return std::ranges::any_of(process.contexts, [&](const CallContext& context) {
        return trace.fingerprints[context.fingerprint].only_enqueued;
    });
}

bool was_given_up(const Trace& trace, CallRef call) {
    const CallDetail* const detail = trace.detail(call);
    return detail && detail->error && detail->error->error_class == ErrorClass::other;
}

bool has_completed(const Trace& trace, CallRef call) {
    return trace.followed(call) && trace.exit_ns(call) && !was_given_up(trace, call);
}

CallRef last_unseen_call(const Trace& trace, ProcessId id) {
    for (CallRef call{id, trace.processes[id].calls.size()}; call.index-- > 0;) {
        const CommId comm = trace.context(call).comm;
        if (comm == no_id || trace.comms[comm].size() < 2) continue;
        if (trace.followed(call)) break;
        if (goes_unseen(trace, call)) return call;
    }
    return {};
}

// For each process, its first call that goes unseen and that some member has not queued.
std::vector<CallRef> first_unmet_calls(const Trace& trace, const std::vector<Alignment>& alignments) {
    std::vector<CallRef> calls(trace.processes.size());
    for (CommId id = 0; id < trace.comms.size(); ++id) {
        const Comm& comm = trace.comms[id];
        const Alignment& alignment = alignments[id];
        uint32_t met = alignment.columns();
        for (uint32_t member = 0; comm.matchable && member < comm.members.size(); ++member) {
            const ProcessId process = comm.members[member].process;
            if (process == no_id || has_gap(trace.processes[process], GapKind::cut_short)) continue;
            const std::vector<Alignment::Segment>& row = alignment.row(member);
            met = std::min(met, row.empty() ? 0 : row.back().column + row.back().length);
        }
        for (uint32_t member = 0; met < alignment.columns() && member < comm.members.size(); ++member) {
            const CallRef call = alignment.call_from(trace, member, met);
            if (call && goes_unseen(trace, call) && call.index < calls[call.process].index) calls[call.process] = call;
        }
    }
    return calls;
}

bool names_a_watchdog(const Trace& trace, StackId stack) {
    return stack != no_id && std::ranges::any_of(trace.stacks[stack], [&](SiteId frame) {
               const Site& site = trace.sites[frame];
               return site.function.find("atchdog") != std::string::npos ||
                      site.function.find("ProcessGroupNCCL") != std::string::npos;
           });
}

// A watchdog aborts from a thread that makes no calls. With a blocking wait, the caller gets an exception instead.
bool was_ended_by_timeout(const Trace& trace, const Process& process, const DeviceQueue& queue) {
    const Failure* const failure = failure_of(process);
    const bool aborted = process.ending.kind == EndKind::crashed && process.ending.code == SIGABRT;
    if (!failure || failure->time_ns - queue.since_ns < threshold::shortest_standstill_ns) return false;
    const bool may_have_waited = !queue.running.empty() || queue.transfer || queue.last_unseen;
    if (may_have_waited && tells_of_timeout(failure->text)) return true;
    const bool by_bystander =
        failure->thread != 0 && std::ranges::count(process.contexts, failure->thread, &CallContext::thread) == 0;
    return aborted && by_bystander && (may_have_waited || names_a_watchdog(trace, failure->stack));
}

void add_times(const Trace& trace, ProcessId id, DeviceQueue& queue) {
    const CallLog& calls = trace.processes[id].calls;
    const CallRef first = queue.running.empty() ? CallRef{id, calls.size() - 1} : queue.running.front();
    queue.since_ns = begun_ns(trace, first);
    for (const auto& [index, detail] : trace.processes[id].details) {
        if (!has_completed(trace, {id, index})) continue;
        const int64_t finish_ns = *calls.exit_ns(index);
        queue.progress_ns = std::max(queue.progress_ns, finish_ns);
        if (index <= first.index && !has_started(trace, first)) queue.since_ns = std::max(queue.since_ns, finish_ns);
    }
}

// A log has a wait only for a transfer that came before the unfinished calls.
const Wait* transfer_of(const Process& process) {
    const auto transfer = std::ranges::find_if(
        process.waits, [&](const Wait& wait) { return process.imported || wait.function.starts_with("nccl"); });
    return transfer == process.waits.end() ? nullptr : &*transfer;
}

DeviceQueue queue_of(const Trace& trace, ProcessId id, CallRef first_unmet) {
    const Process& process = trace.processes[id];
    const Fate fate = fate_after(process.ending);
    DeviceQueue queue{.transfer = transfer_of(process)};
    // A process may exit before its device has reported.
    if (fate == Fate::finished || !(queue.transfer || (!process.calls.empty() && uses_a_device(trace, process))))
        return {};
    queue.last_unseen = last_unseen_call(trace, id);
    for (const CallRef call : outstanding_calls(trace, id)) {
        if ((queue.running.empty() && !queue.transfer) || has_started(trace, call)) queue.running.push_back(call);
        queue.gave_up |= was_given_up(trace, call);
    }
    // A graph's calls are recorded as they run, and so after plain calls that were queued behind them.
    std::stable_partition(queue.running.begin(), queue.running.end(),
                          [&](CallRef call) { return has_started(trace, call); });
    if (!queue.running.empty() && !process.imported) queue.transfer = nullptr;
    queue.presumed = queue.running.empty() && !queue.transfer && first_unmet;
    if (queue.presumed) queue.running = {first_unmet};
    if (queue.transfer) {
        queue.running.clear();
        queue.since_ns = queue.transfer->since_ns;
    } else {
        add_times(trace, id, queue);
    }
    queue.gave_up |= was_ended_by_timeout(trace, process, queue);
    // A host that fails for reasons of its own usually has some calls under way.
    const bool waited_long =
        !queue.presumed && process.last_seen_ns - queue.since_ns >= threshold::shortest_standstill_ns;
    if (ended_badly(fate) && !queue.gave_up && !waited_long && !process.imported) return {};
    return queue;
}

}  // namespace

int64_t begun_ns(const Trace& trace, CallRef call) {
    return has_started(trace, call) ? *trace.detail(call)->started_ns : trace.enter_ns(call);
}

bool has_started(const Trace& trace, CallRef call) {
    const CallDetail* const detail = trace.fingerprint(call).only_enqueued ? trace.detail(call) : nullptr;
    return detail && detail->started_ns;
}

bool goes_unseen(const Trace& trace, CallRef call) {
    const CallDetail* const detail = trace.detail(call);
    return !trace.shows_completion(call) && trace.exit_ns(call) && !(detail && detail->error) &&
           !trace.processes[call.process].imported;
}

std::vector<CallRef> outstanding_calls(const Trace& trace, ProcessId id) {
    const Process& process = trace.processes[id];
    if (process.details.empty() || !uses_a_device(trace, process) || has_gap(process, GapKind::cut_short)) return {};
    // A communicator's calls finish in order. One that was aborted holds up nothing once the device works again.
    std::set<CommId> got_past;
    std::map<CommId, CallRef> first_of_comm;
    for (CallRef call{id, process.calls.size()}; call.index-- > 0;) {
        const CommId comm = trace.context(call).comm;
        if (comm == no_id || got_past.contains(comm)) continue;
        const bool closes = info(trace.fingerprint(call).op).family == Family::closing;
        if (has_completed(trace, call) || (closes && !got_past.empty())) {
            got_past.insert(comm);
        } else if (trace.followed(call) && !return_may_be_lost(process, call.index)) {
            first_of_comm[comm] = call;
        }
    }
    std::vector<CallRef> calls;
    calls.reserve(first_of_comm.size());
    for (const auto& [comm, call] : first_of_comm) calls.push_back(call);
    std::ranges::sort(calls);
    return calls;
}

std::vector<DeviceQueue> device_queues(const Trace& trace, const std::vector<Alignment>& alignments) {
    std::vector<DeviceQueue> queues(trace.processes.size());
    const std::vector<CallRef> first_unmet = std::ranges::any_of(trace.fingerprints, &Fingerprint::only_enqueued)
                                                 ? first_unmet_calls(trace, alignments)
                                                 : std::vector<CallRef>(queues.size());
    for (ProcessId id = 0; id < queues.size(); ++id) queues[id] = queue_of(trace, id, first_unmet[id]);
    return queues;
}

}  // namespace lockstep
