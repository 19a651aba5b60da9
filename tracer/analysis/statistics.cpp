#include "analysis/statistics.hpp"

#include <algorithm>
#include <limits>
#include <map>

#include "analysis/delays.hpp"
#include "analysis/device_queue.hpp"
#include "analysis/losses.hpp"
#include "model/path.hpp"

namespace lockstep {
namespace {

constexpr int64_t long_ago = std::numeric_limits<int64_t>::min();

struct CallTime {
    int64_t total_ns = 0;
    int64_t waiting_ns = 0;
};

// One column's times on the corrected clock.
class ColumnTimes {
public:
    ColumnTimes(const Trace& trace, const Analysis& analysis, const std::vector<CallRef>& calls)
        : trace_{trace}, analysis_{analysis} {
        for (const CallRef call : calls) {
            if (!call || !trace.processes[call.process].times_known) continue;
            const int64_t entry_ns = corrected(call, begun_ns(trace, call));
            runner_up_ns_ = std::max(runner_up_ns_, std::min(entry_ns, last_entry_ns));
            if (entry_ns > last_entry_ns) last = call;
            last_entry_ns = std::max(last_entry_ns, entry_ns);
        }
    }

    // A nonblocking call costs time only from the Wait on, and a device's from its start there. One that is unfinished
    // costs time until its rank was last seen.
    [[nodiscard]] CallTime time_of(CallRef call) const {
        const Process& process = trace_.processes[call.process];
        const Fingerprint& arguments = trace_.fingerprint(call);
        if (!process.times_known || !process.exits_known || (arguments.only_enqueued && !has_started(trace_, call)))
            return {};
        if (return_may_be_lost(process, call.index)) return {};
        int64_t start_ns = begun_ns(trace_, call);
        const int64_t end_ns = std::max(trace_.exit_ns(call).value_or(process.last_seen_ns), start_ns);
        if (!arguments.only_enqueued &&
            (arguments.form == Form::nonblocking || arguments.form == Form::persistent_start)) {
            const CallDetail* const detail = trace_.detail(call);
            start_ns = std::clamp(detail && detail->wait_ns ? *detail->wait_ns : end_ns, start_ns, end_ns);
        }
        const int64_t until_last_ns = last_entry_ns - corrected(call, start_ns) - error_between(call, last);
        return {end_ns - start_ns, std::clamp<int64_t>(until_last_ns, 0, end_ns - start_ns)};
    }

    // How much of a call's waiting was for the last rank alone.
    [[nodiscard]] int64_t held_up_ns(CallRef call, CallTime time) const {
        if (call == last || runner_up_ns_ == long_ago) return 0;
        // A call that returned before the last rank came was not waiting for it.
        const std::optional<int64_t> exit_ns = trace_.exit_ns(call);
        if (exit_ns && corrected(call, *exit_ns) + error_between(call, last) < last_entry_ns) return 0;
        return std::clamp<int64_t>(last_entry_ns - runner_up_ns_ - error_between(call, last), 0, time.waiting_ns);
    }

    CallRef last;
    int64_t last_entry_ns = long_ago;

private:
    [[nodiscard]] int64_t corrected(CallRef call, int64_t time_ns) const {
        return time_ns + analysis_.clocks[call.process].offset_ns;
    }
    [[nodiscard]] int64_t error_between(CallRef one, CallRef other) const {
        if (trace_.processes[one.process].clock == trace_.processes[other.process].clock) return 0;
        return analysis_.clocks[one.process].error_ns + analysis_.clocks[other.process].error_ns;
    }

    const Trace& trace_;
    const Analysis& analysis_;
    int64_t runner_up_ns_ = long_ago;
};

// Adds to `ranks`. Without `columns`, it takes all.
template <typename OnCall, typename OnColumn>
void time_calls(const Trace& trace, const Analysis& analysis, std::span<const NumberSet> columns,
                std::vector<RankTime>& ranks, OnCall on_call, OnColumn on_column) {
    ranks.resize(trace.processes.size());
    for (CommId comm = 0; comm < trace.comms.size(); ++comm) {
        const NumberSet chosen = columns.empty() ? NumberSet{0, no_id} : columns[comm];
        for (ColumnReader reader{trace.comms[comm], analysis.alignments[comm], chosen}; reader.next();) {
            const ColumnTimes column{trace, analysis, reader.calls()};
            int64_t held_up_ns = 0;
            for (const CallRef call : reader.calls()) {
                if (!call) continue;
                const CallTime time = column.time_of(call);
                ranks[call.process].total_ns += time.total_ns;
                ranks[call.process].waiting_ns += time.waiting_ns;
                if (time.waiting_ns > 0) held_up_ns = std::max(held_up_ns, column.held_up_ns(call, time));
                on_call(call, time);
            }
            if (held_up_ns > 0) {
                ++ranks[column.last.process].last_arrivals;
                ranks[column.last.process].caused_ns += held_up_ns;
            }
            on_column(comm, column.last ? column.last_entry_ns : 0);
        }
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

template <typename Key>
std::vector<TimeRow> ranked(const std::map<Key, TimeRow>& sums) {
    std::vector<TimeRow> rows;
    rows.reserve(sums.size());
    for (const auto& [key, sum] : sums) rows.push_back(sum);
    std::ranges::stable_sort(rows, std::greater{}, &TimeRow::total_ns);
    return rows;
}

void add_contexts(const Trace& trace, std::vector<std::vector<TimeRow>>& by_context, Totals& totals) {
    std::map<std::pair<SiteId, StackId>, TimeRow> paths;
    for (ProcessId process = 0; process < by_context.size(); ++process) {
        for (ContextId id = 0; id < by_context[process].size(); ++id) {
            TimeRow& row = by_context[process][id];
            if (row.calls == 0) continue;
            const CallContext& context = trace.processes[process].contexts[id];
            const Fingerprint& call = trace.fingerprints[context.fingerprint];
            const bool moves_data = call.primary() && call.form != Form::persistent_init;
            if (__builtin_mul_overflow(row.calls, moves_data ? call.primary()->bytes().value_or(0) : 0, &row.bytes)) {
                row.bytes = std::numeric_limits<int64_t>::max();
            }
            add_to(totals.by_op[{call.op, call.form}], row);
            add_to(totals.by_comm[trace.comms[context.comm].number], row);
            add_to(paths[{context.site, context.stack}], row);
        }
    }
    // Several stacks may read alike.
    for (const auto& [path, row] : paths) {
        const std::string line = path.first == no_id ? "unknown" : path_of(trace, path.first, path.second).text();
        add_to(totals.by_site[line], row);
        totals.by_site[line].name = line;
    }
    for (auto& [op, row] : totals.by_op) row.name = display_name(op.first, op.second);
    for (const Comm& comm : trace.comms) {
        if (const auto row = totals.by_comm.find(comm.number); row != totals.by_comm.end())
            row->second.name = comm.name;
    }
}

template <typename OnColumn>
void add_columns(Totals& totals, const Trace& trace, const Analysis& analysis, std::span<const NumberSet> columns,
                 bool name_longest, OnColumn on_column) {
    std::vector<std::vector<TimeRow>> by_context;
    by_context.reserve(trace.processes.size());
    for (const Process& process : trace.processes) by_context.emplace_back(process.contexts.size());
    const auto on_call = [&](CallRef call, CallTime time) {
        TimeRow& row = by_context[call.process][trace.processes[call.process].calls.context(call.index)];
        if (row.calls++ == 0 || time.total_ns > row.longest_ns) {
            row.longest_ns = time.total_ns;
            if (name_longest) row.longest = call;
        }
        row.total_ns += time.total_ns;
        row.waiting_ns += time.waiting_ns;
    };
    time_calls(trace, analysis, columns, totals.ranks, on_call, on_column);
    add_contexts(trace, by_context, totals);
}

// The checker keeps examples of every site, so the calls in memory speak for all.
DeviceTimes device_times_in(const Trace& trace) {
    bool any_timed = false, any_untimed = false;
    const bool any_queued = std::ranges::any_of(trace.fingerprints, &Fingerprint::only_enqueued);
    for (ProcessId id = 0; any_queued && id < trace.processes.size(); ++id) {
        for (CallRef call{id, 0}; call.index < trace.processes[id].calls.size(); ++call.index) {
            if (!trace.fingerprint(call).only_enqueued) continue;
            any_timed |= has_started(trace, call);
            any_untimed |= !has_started(trace, call) && (trace.exit_ns(call) || trace.processes[id].imported);
        }
    }
    return any_timed ? (any_untimed ? DeviceTimes::some : DeviceTimes::all)
                     : (any_queued ? DeviceTimes::none : DeviceTimes::not_needed);
}

int64_t span_of(const Trace& trace, const Analysis& analysis) {
    int64_t first_ns = std::numeric_limits<int64_t>::max(), last_ns = long_ago;
    for (ProcessId id = 0; id < trace.processes.size(); ++id) {
        const Process& process = trace.processes[id];
        if (process.calls.empty() || !process.times_known) continue;
        const CallIndex last = process.calls.size() - 1;
        const int64_t end_ns =
            process.calls.exit_ns(last).value_or(std::max(process.last_seen_ns, process.calls.enter_ns(last)));
        first_ns = std::min(first_ns, process.calls.enter_ns(0) + analysis.clocks[id].offset_ns);
        last_ns = std::max(last_ns, end_ns + analysis.clocks[id].offset_ns);
    }
    // A job may spend most of its time in messages, before its first call.
    int64_t span_ns = last_ns > first_ns ? last_ns - first_ns : 0;
    for (const Process& process : trace.processes) {
        if (!process.time_spent) continue;
        int64_t own_ns = process.time_spent->blocked_ns;
        for (const TimeSpent::InStretch& stretch : process.time_spent->stretches) own_ns += stretch.ns;
        span_ns = std::max(span_ns, own_ns);
    }
    return span_ns;
}

}  // namespace

void Totals::add(const Trace& trace, const Analysis& analysis, std::span<const NumberSet> columns) {
    add_columns(*this, trace, analysis, columns, false, [](CommId, int64_t) {});
}

void Totals::merge_comms(const NumberSet& comms, size_t most_rows) {
    std::vector<std::pair<int64_t, int64_t>> by_time;
    for (const auto& [number, row] : by_comm) {
        if (comms.contains(number)) by_time.emplace_back(row.total_ns, number);
    }
    std::ranges::sort(by_time, std::greater{});
    constexpr int64_t no_comm = -1;
    for (size_t place = most_rows; place < by_time.size(); ++place) {
        add_to(by_comm[no_comm], by_comm.extract(by_time[place].second).mapped());
        by_comm[no_comm].name = "other freed communicators";
    }
}

Statistics compute_statistics(const Trace& trace, const Analysis& analysis, const Totals& earlier) {
    Statistics result;
    for (const Alignment& alignment : analysis.alignments)
        result.last_entry_ns.emplace_back().reserve(alignment.columns());
    Totals totals = earlier;
    add_columns(totals, trace, analysis, {}, true,
                [&](CommId comm, int64_t last_entry_ns) { result.last_entry_ns[comm].push_back(last_entry_ns); });
    result.by_op = ranked(totals.by_op);
    result.by_comm = ranked(totals.by_comm);
    result.by_site = ranked(totals.by_site);
    result.ranks = std::move(totals.ranks);
    follow_delays(trace, result.ranks);
    result.span_ns = span_of(trace, analysis);
    result.device_times = device_times_in(trace);
    for (const ClockCorrection& clock : analysis.clocks)
        result.clock_error_ns = std::max(result.clock_error_ns, clock.error_ns);
    return result;
}

std::vector<RankTime> compute_rank_times(const Trace& trace, const Analysis& analysis, const Totals& earlier) {
    std::vector<RankTime> ranks = earlier.ranks;
    time_calls(
        trace, analysis, {}, ranks, [](CallRef, CallTime) {}, [](CommId, int64_t) {});
    follow_delays(trace, ranks);
    return ranks;
}

}  // namespace lockstep
