#include "analysis/call_times.hpp"

#include <map>

#include "analysis/device_queue.hpp"
#include "analysis/losses.hpp"
#include "model/path.hpp"

namespace lockstep {
namespace {

template <typename Key>
void add_rows(std::map<Key, TimeRow>& sums, const std::map<Key, TimeRow>& parts) {
    for (const auto& [key, part] : parts) {
        TimeRow& sum = sums[key];
        add_to(sum, part);
        sum.name = part.name;
    }
}

}  // namespace

bool came_to_nothing(const Trace& trace, CallRef call) {
    const Process& process = trace.processes[call.process];
    if (!process.calls.finished(call.index)) return process.exits_known && !return_may_be_lost(process, call.index);
    const CallDetail* const detail = trace.detail(call);
    return detail != nullptr && detail->error;
}

// A nonblocking call costs time only from the Wait on, and a device's from its start there. One that is unfinished
// costs time until its rank was last seen.
CallTime time_of(const Trace& trace, CallRef call, ClockCorrection correction, const Latecomer& latecomer) {
    const Process& process = trace.processes[call.process];
    const Fingerprint& arguments = trace.fingerprint(call);
    if (!process.times_known || !process.exits_known || (arguments.only_enqueued && !has_started(trace, call)))
        return {};
    if (return_may_be_lost(process, call.index)) return {};
    int64_t start_ns = arguments.only_enqueued ? begun_ns(trace, call) : trace.enter_ns(call);
    const std::optional<int64_t> exit_ns = trace.exit_ns(call);
    const int64_t end_ns = std::max(exit_ns.value_or(process.last_seen_ns), start_ns);
    if (!arguments.only_enqueued && (arguments.form == Form::nonblocking || arguments.form == Form::persistent_start)) {
        const CallDetail* const detail = trace.detail(call);
        start_ns = std::clamp(detail && detail->wait_ns ? *detail->wait_ns : end_ns, start_ns, end_ns);
    }
    const Arrivals& arrivals = latecomer.arrivals;
    const int64_t error_ns = process.clock == latecomer.clock ? 0 : correction.error_ns + latecomer.error_ns;
    const int64_t surely_absent_ns = arrivals.last_ns - error_ns - correction.offset_ns;  // on the process's own clock
    CallTime time{end_ns - start_ns, std::clamp<int64_t>(surely_absent_ns - start_ns, 0, end_ns - start_ns)};
    // A call that returned before the last rank came was not waiting for it.
    if (arrivals.runner_up_ns != long_ago && (!exit_ns || *exit_ns >= surely_absent_ns))
        time.held_up_ns = std::clamp<int64_t>(arrivals.last_ns - arrivals.runner_up_ns - error_ns, 0, time.waiting_ns);
    if (came_to_nothing(trace, call)) time.waiting_ns = time.total_ns;
    return time;
}

void blame_latecomer(std::vector<RankTime>& ranks, const Latecomer& latecomer, int64_t held_up_ns) {
    if (held_up_ns == 0) return;
    RankTime& rank = ranks[latecomer.arrivals.last_process];
    ++rank.last_arrivals;
    rank.caused_ns += held_up_ns;
}

ContextTimes::ContextTimes(const Trace& trace, bool name_longest) : trace_{trace}, name_longest_{name_longest} {
    rows_.reserve(trace.processes.size());
    for (const Process& process : trace.processes) rows_.emplace_back(process.contexts.size());
}

void ContextTimes::add_to(Totals& totals) && {
    std::map<std::pair<SiteId, StackId>, TimeRow> paths;
    for (ProcessId process = 0; process < rows_.size(); ++process) {
        for (ContextId id = 0; id < rows_[process].size(); ++id) {
            TimeRow& row = rows_[process][id];
            if (row.calls == 0) continue;
            const CallContext& context = trace_.processes[process].contexts[id];
            const Fingerprint& call = trace_.fingerprints[context.fingerprint];
            const bool moves_data = call.primary() && call.form != Form::persistent_init;
            if (__builtin_mul_overflow(row.calls, moves_data ? call.primary()->bytes().value_or(0) : 0, &row.bytes)) {
                row.bytes = std::numeric_limits<int64_t>::max();
            }
            lockstep::add_to(totals.by_op[{call.op, call.form}], row);
            lockstep::add_to(totals.by_comm[trace_.comms[context.comm].number], row);
            lockstep::add_to(paths[{context.site, context.stack}], row);
        }
    }
    // Several stacks may read alike.
    for (const auto& [path, row] : paths) {
        const std::string line = path.first == no_id ? "unknown" : path_of(trace_, path.first, path.second).text();
        TimeRow& sum = totals.by_site[line];
        lockstep::add_to(sum, row);
        sum.name = line;
    }
    for (auto& [op, row] : totals.by_op) {
        if (row.name.empty()) row.name = display_name(op.first, op.second);
    }
    for (const Comm& comm : trace_.comms) {
        if (const auto row = totals.by_comm.find(comm.number); row != totals.by_comm.end())
            row->second.name = comm.name;
    }
}

void add_to(TimeRow& sum, const TimeRow& part) {
    if (sum.calls == 0 || part.longest_ns > sum.longest_ns) {
        sum.longest_ns = part.longest_ns;
        sum.longest = part.longest;
    }
    sum.calls += part.calls;
    if (__builtin_add_overflow(sum.bytes, part.bytes, &sum.bytes)) sum.bytes = std::numeric_limits<int64_t>::max();
    sum.total_ns += part.total_ns;
    sum.waiting_ns += part.waiting_ns;
}

void add_to(Totals& sum, const Totals& part) {
    add_rows(sum.by_op, part.by_op);
    add_rows(sum.by_comm, part.by_comm);
    add_rows(sum.by_site, part.by_site);
    sum.ranks.resize(std::max(sum.ranks.size(), part.ranks.size()));
    for (size_t process = 0; process < part.ranks.size(); ++process) {
        const RankTime& more = part.ranks[process];
        RankTime& rank = sum.ranks[process];
        rank.total_ns += more.total_ns;
        rank.waiting_ns += more.waiting_ns;
        rank.last_arrivals += more.last_arrivals;
        rank.caused_ns += more.caused_ns;
    }
}

}  // namespace lockstep
