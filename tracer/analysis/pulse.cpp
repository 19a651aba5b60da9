#include "analysis/pulse.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <tuple>

#include "analysis/thresholds.hpp"
#include "analysis/whereabouts.hpp"
#include "model/text.hpp"

namespace lockstep {
namespace {

constexpr std::chrono::seconds rate_window{2};
constexpr int64_t largest_cycle_spelled_out = 6;

std::vector<Crowd> group_by_place(const Trace& trace, const WaitGraph& waits) {
    const bool spell_out_cycle = std::ranges::count_if(waits, &Standing::in_cycle) <= largest_cycle_spelled_out;
    std::map<std::tuple<int32_t, std::string, bool, ProcessId>, size_t> places;
    std::vector<Crowd> crowds;
    for (ProcessId process = 0; process < waits.size(); ++process) {
        const Standing& standing = waits[process];
        // Ranks at one place that wait for each other need a crowd each to show their cycle.
        const bool apart = spell_out_cycle && standing.in_cycle &&
                           std::ranges::any_of(standing.waits_for,
                                               [&](ProcessId other) { return waits[other].text == standing.text; });
        const auto [place, is_new] =
            places.try_emplace({trace.processes[process].world, whereabouts(trace, waits, process), standing.in_cycle,
                                apart ? process : no_id},
                               crowds.size());
        if (is_new) crowds.emplace_back();
        Crowd& crowd = crowds[place->second];
        crowd.processes.push_back(process);
        crowd.for_ns = std::max(crowd.for_ns, standing.for_ns);
    }
    return crowds;
}

}  // namespace

int64_t standstill_ns(const WaitGraph& waits) {
    int64_t quiet_ns = std::numeric_limits<int64_t>::max();
    for (const Standing& standing : waits) {
        if (is_alive(standing.fate) && (standing.blocked || standing.call))
            quiet_ns = std::min(quiet_ns, standing.still_ns);
    }
    const bool anyone_waits = std::ranges::count(waits, Fate::waiting, &Standing::fate) > 0;
    return anyone_waits && quiet_ns >= threshold::shown_standstill_ns ? quiet_ns : 0;
}

std::vector<Crowd> gather_crowds(const Trace& trace, const WaitGraph& waits) {
    std::vector<Crowd> crowds = group_by_place(trace, waits);
    std::vector<bool> awaited(waits.size());
    for (const Standing& standing : waits) {
        for (const ProcessId other : standing.waits_for) awaited[other] = true;
    }
    for (Crowd& crowd : crowds) {
        const ProcessId first = crowd.processes.front();
        const bool died_in_call = !is_alive(waits[first].fate) && waits[first].waits_for.empty();
        const bool may_wait_unseen = waits[first].last_unseen && !is_seen_apart_from_device(trace, first);
        crowd.absent = (!waits[first].blocked || died_in_call) && !may_wait_unseen &&
                       std::ranges::any_of(crowd.processes, [&](ProcessId process) { return awaited[process]; });
    }
    std::ranges::stable_sort(crowds, std::greater{}, [&](const Crowd& crowd) {
        const Standing& standing = waits[crowd.processes.front()];
        return std::tuple{crowd.absent, standing.in_cycle, standing.blocked, crowd.processes.size()};
    });

    std::vector<size_t> crowd_of(waits.size());
    for (size_t index = 0; index < crowds.size(); ++index) {
        for (const ProcessId process : crowds[index].processes) crowd_of[process] = index;
    }
    for (Crowd& crowd : crowds) {
        for (const ProcessId process : crowd.processes) {
            for (const ProcessId other : waits[process].waits_for) crowd.waits_for.push_back(crowd_of[other]);
        }
        std::ranges::sort(crowd.waits_for);
        crowd.waits_for.erase(std::unique(crowd.waits_for.begin(), crowd.waits_for.end()), crowd.waits_for.end());
    }
    return crowds;
}

std::string whereabouts(const Trace& trace, const WaitGraph& waits, ProcessId process) {
    const Ending ending = trace.processes[process].ending;
    return (is_alive(waits[process].fate) ? "" : ending_text(ending) + " ") + waits[process].text;
}

std::string process_ranges(const Trace& trace, std::span<const ProcessId> processes) {
    std::vector<int32_t> ranks;
    ranks.reserve(processes.size());
    for (const ProcessId process : processes) ranks.push_back(trace.processes[process].rank);
    std::ranges::sort(ranks);
    const int32_t world = processes.empty() ? 0 : trace.processes[processes.front()].world;
    return rank_ranges(ranks) + (world == 0 ? "" : " of world " + std::to_string(world));
}

std::string processes_text(const Trace& trace, std::span<const ProcessId> processes) {
    return (processes.size() == 1 ? "rank " : "ranks ") + process_ranges(trace, processes);
}

int64_t calls_ever_recorded(const Trace& trace) {
    int64_t calls = trace.call_count();
    for (const Process& process : trace.processes) calls += process.calls_dropped;
    return calls;
}

Pulse PulseMeter::measure(const Trace& trace, const WaitGraph& waits, Clock::time_point now) {
    samples_.push_back({now, calls_ever_recorded(trace)});
    while (samples_.size() > 2 && now - samples_[1].time >= rate_window) samples_.pop_front();
    const double seconds = std::chrono::duration<double>{now - samples_.front().time}.count();
    // The count falls when a new run takes the trace's name.
    const int64_t new_calls = std::max<int64_t>(0, samples_.back().calls - samples_.front().calls);
    return {.calls_per_second = seconds > 0 ? static_cast<double>(new_calls) / seconds : 0,
            .standstill_ns = standstill_ns(waits)};
}

}  // namespace lockstep
