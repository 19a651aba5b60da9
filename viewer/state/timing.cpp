#include "viewer/state/timing.hpp"

#include <algorithm>

#include "analysis/call_times.hpp"

namespace lockstep::viewer {
namespace {

std::vector<CallIndex> find_long_spans(const Run& run, ProcessId process) {
    constexpr size_t most_spans = 64;
    const CallLog& calls = run.trace.processes[process].calls;
    std::vector<std::pair<int64_t, CallIndex>> spans;
    if (!run.trace.processes[process].exits_known) return {};
    for (CallIndex call = 0; call + 1 < calls.size(); ++call) {
        const std::optional<int64_t> exit = run.exit_ns({process, call});
        if (exit && *exit <= run.enter_ns({process, call + 1})) continue;
        spans.emplace_back(run.end_ns({process, call}) - run.enter_ns({process, call}), call);
    }
    if (spans.size() > most_spans) {
        std::ranges::nth_element(spans, spans.begin() + most_spans, std::greater{});
        spans.resize(most_spans);
    }
    std::vector<CallIndex> longest;
    longest.reserve(spans.size());
    for (const auto& span : spans) longest.push_back(span.second);
    return longest;
}

int64_t collectives_on(const Comm& comm, const CheckedRun& checked) {
    const auto& [trace, analysis] = *checked.verdict();
    const CommId id = comm_numbered(trace, comm.number);
    const auto forgotten = checked.totals().by_comm.find(comm.number);
    const int64_t callers = comm.size() - std::ranges::count(comm.members, no_id, &Member::process);
    const bool has_totals = forgotten != checked.totals().by_comm.end() && callers > 0;
    return (id == no_id ? 0 : analysis.alignments[id].columns()) +
           (has_totals ? (forgotten->second.calls + callers - 1) / callers : 0);
}

}  // namespace

Timing::Timing(const Run& run, const CheckedRun& checked)
    : statistics{compute_statistics(run.trace, run.analysis)},
      whole_run{checked.statistics()},
      by_delay_caused{run.in_rank_order()} {
    whole_run.last_entry_ns.clear();
    whole_run.ranks.resize(run.trace.processes.size());
    // The totals do not list every freed communicator.
    for (CommId comm = 0; comm < run.trace.comms.size(); ++comm) {
        collectives.push_back(
            std::max<int64_t>(collectives_on(run.trace.comms[comm], checked), run.analysis.alignments[comm].columns()));
    }
    for (ProcessId process = 0; process < run.trace.processes.size(); ++process) {
        long_spans.push_back(find_long_spans(run, process));
    }
    std::ranges::stable_sort(by_delay_caused, std::greater{},
                             [&](ProcessId process) { return whole_run.ranks[process].caused_ns; });
    fill_heat_map(run);
}

int64_t Timing::waited_until_ns(const Run& run, CallRef call) const {
    const uint32_t column = run.comm_column_of(call);
    return column == no_id ? run.enter_ns(call) : waited_until_ns(run, call, run.trace.context(call).comm, column);
}

int64_t Timing::waited_until_ns(const Run& run, CallRef call, CommId comm, uint32_t column) const {
    const int64_t enter_ns = run.enter_ns(call);
    const int64_t end_ns = run.end_ns(call);
    if (came_to_nothing(run.trace, call)) return end_ns;
    const std::vector<int64_t>& last_entries = statistics.last_entry_ns[comm];
    if (column >= last_entries.size() || last_entries[column] <= enter_ns) return enter_ns;
    return std::max(enter_ns, std::min(last_entries[column] - statistics.clock_error_ns, end_ns));
}

void Timing::fill_heat_map(const Run& run) {
    const auto processes = static_cast<uint32_t>(run.trace.processes.size());
    waiting.ranks_per_band = std::max(1U, (processes + HeatMap::most_bands - 1) / HeatMap::most_bands);
    waiting.bands = (processes + waiting.ranks_per_band - 1) / waiting.ranks_per_band;
    std::vector<uint32_t> band_of(processes);
    for (uint32_t place = 0; place < processes; ++place) {
        band_of[run.in_rank_order()[place]] = place / waiting.ranks_per_band;
    }

    std::vector<double> waited(waiting.bands * HeatMap::slices);
    const double slices_per_ns = HeatMap::slices / static_cast<double>(run.last_ns - run.first_ns);
    const auto add = [&](CallRef call, CommId comm, uint32_t column) {
        const CallContext& context = run.trace.context(call);
        int64_t from_ns = run.enter_ns(call);
        if (run.trace.fingerprints[context.fingerprint].form != Form::blocking && !run.trace.followed(call)) {
            // Until its Wait, a rank with a nonblocking call is free to work.
            const CallDetail* detail = run.trace.detail(call);
            if (detail == nullptr || !detail->wait_ns) return;
            from_ns += *detail->wait_ns - run.trace.enter_ns(call);
        }
        const double from = std::max(0.0, static_cast<double>(from_ns - run.first_ns) * slices_per_ns);
        const double to = static_cast<double>(waited_until_ns(run, call, comm, column) - run.first_ns) * slices_per_ns;
        for (auto slice = static_cast<uint32_t>(from); from < to && slice < to && slice < HeatMap::slices; ++slice) {
            waited[band_of[call.process] * HeatMap::slices + slice] +=
                std::min<double>(to, slice + 1) - std::max<double>(from, slice);
        }
    };
    for (CommId comm = 0; comm < run.trace.comms.size(); ++comm) {
        const std::vector<Member>& members = run.trace.comms[comm].members;
        for (uint32_t index = 0; index < members.size(); ++index) {
            const Member& member = members[index];
            for (const Alignment::Segment& segment : run.analysis.alignments[comm].row(index)) {
                for (uint32_t step = 0; step < segment.length; ++step) {
                    add({member.process, member.calls.calls()[segment.position + step]}, comm, segment.column + step);
                }
            }
        }
    }

    for (uint32_t cell = 0; cell < waited.size(); ++cell) {
        const uint32_t first_rank = cell / HeatMap::slices * waiting.ranks_per_band;
        const uint32_t ranks = std::min(waiting.ranks_per_band, processes - first_rank);
        waiting.shares.push_back(static_cast<float>(std::min(1.0, waited[cell] / ranks)));
        waiting.highest = std::max(waiting.highest, waiting.shares.back());
    }
}

}  // namespace lockstep::viewer
