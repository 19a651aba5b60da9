#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <vector>

#include "analysis/analysis.hpp"

// What the live monitors show of a job.
namespace lockstep {

// Processes that stand at the same place.
struct Crowd {
    std::vector<ProcessId> processes;  // ascending; the first one's Standing speaks for all
    int64_t for_ns = 0;                // the longest that any has been there
    std::vector<size_t> waits_for;     // indexes of crowds
    bool absent = false;               // others wait for it, and it waits for no one
};

// Those that hold the others up come first, then the largest.
[[nodiscard]] std::vector<Crowd> gather_crowds(const Trace& trace, const WaitGraph& waits);

// "in Bcast #3 on row at a.c:15", after how the process ended if it has.
[[nodiscard]] std::string whereabouts(const Trace& trace, const WaitGraph& waits, ProcessId process);

// "0-1,3", with the world if it is not the first.
[[nodiscard]] std::string process_ranges(const Trace& trace, std::span<const ProcessId> processes);
// "rank 2" or "ranks 0-1,3", likewise.
[[nodiscard]] std::string processes_text(const Trace& trace, std::span<const ProcessId> processes);

// With those that the size cap has dropped.
[[nodiscard]] int64_t calls_ever_recorded(const Trace& trace);

// How long no call has finished while ranks wait; 0 unless that is a while.
[[nodiscard]] int64_t standstill_ns(const WaitGraph& waits);

struct Pulse {
    double calls_per_second = 0;  // of all ranks together
    int64_t standstill_ns = 0;
};

class PulseMeter {
public:
    using Clock = std::chrono::steady_clock;
    [[nodiscard]] Pulse measure(const Trace& trace, const WaitGraph& waits, Clock::time_point now = Clock::now());

private:
    struct Sample {
        Clock::time_point time;
        int64_t calls = 0;
    };
    std::deque<Sample> samples_;
};

}  // namespace lockstep
