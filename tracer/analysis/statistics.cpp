#include "analysis/statistics.hpp"

#include <algorithm>
#include <limits>
#include <map>

#include "analysis/call_times.hpp"
#include "analysis/delays.hpp"
#include "analysis/device_queue.hpp"

namespace lockstep {
namespace {

Latecomer latecomer_among(const Trace& trace, const Analysis& analysis, const std::vector<CallRef>& calls) {
    Arrivals arrivals;
    for (uint32_t member = 0; member < calls.size(); ++member) {
        const CallRef call = calls[member];
        if (!call || !trace.processes[call.process].times_known) continue;
        arrivals.add({.last_ns = begun_ns(trace, call) + analysis.clocks[call.process].offset_ns,
                      .last_member = member,
                      .last_process = call.process});
    }
    const ProcessId last = arrivals.last_process;
    return last == no_id ? Latecomer{}
                         : Latecomer{arrivals, trace.processes[last].clock, analysis.clocks[last].error_ns};
}

// Adds to `ranks`. Without `columns`, it takes all.
template <typename OnCall, typename OnColumn>
void time_calls(const Trace& trace, const Analysis& analysis, std::span<const NumberSet> columns,
                std::vector<RankTime>& ranks, OnCall on_call, OnColumn on_column) {
    ranks.resize(trace.processes.size());
    for (CommId comm = 0; comm < trace.comms.size(); ++comm) {
        const NumberSet chosen = columns.empty() ? NumberSet{0, no_id} : columns[comm];
        for (ColumnReader reader{trace.comms[comm], analysis.alignments[comm], chosen}; reader.next();) {
            const Latecomer latecomer = latecomer_among(trace, analysis, reader.calls());
            int64_t held_up_ns = 0;
            for (const CallRef call : reader.calls()) {
                if (!call) continue;
                const CallTime time = time_of(trace, call, analysis.clocks[call.process], latecomer);
                ranks[call.process].total_ns += time.total_ns;
                ranks[call.process].waiting_ns += time.waiting_ns;
                held_up_ns = std::max(held_up_ns, time.held_up_ns);
                on_call(call, time);
            }
            blame_latecomer(ranks, latecomer, held_up_ns);
            on_column(comm, latecomer.arrivals.last_process != no_id ? latecomer.arrivals.last_ns : 0);
        }
    }
}

template <typename Key>
std::vector<TimeRow> ranked(const std::map<Key, TimeRow>& sums) {
    std::vector<TimeRow> rows;
    rows.reserve(sums.size());
    for (const auto& [key, sum] : sums) rows.push_back(sum);
    std::ranges::stable_sort(rows, std::greater{}, &TimeRow::total_ns);
    return rows;
}

template <typename OnColumn>
void add_columns(Totals& totals, const Trace& trace, const Analysis& analysis, std::span<const NumberSet> columns,
                 bool name_longest, OnColumn on_column) {
    ContextTimes contexts{trace, name_longest};
    const auto on_call = [&](CallRef call, CallTime time) { contexts.add(call, time); };
    time_calls(trace, analysis, columns, totals.ranks, on_call, on_column);
    std::move(contexts).add_to(totals);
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
