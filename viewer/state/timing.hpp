#pragma once

#include <cstdint>
#include <vector>

#include "analysis/statistics.hpp"
#include "viewer/state/run.hpp"

namespace lockstep::viewer {

// The share of their time that ranks spent waiting, by band of ranks and slice of the part that is shown.
struct HeatMap {
    static constexpr uint32_t most_bands = 128;
    static constexpr uint32_t slices = 128;

    uint32_t ranks_per_band = 1;  // in the order of Run::in_rank_order
    uint32_t bands = 0;
    std::vector<float> shares;
    float highest = 0;

    [[nodiscard]] float at(uint32_t band, uint32_t slice) const { return shares[band * slices + slice]; }
};

// Where a run's time went. It takes a pass over every call, so it arrives after the first picture.
struct Timing {
    Timing(const Run& run, const CheckedRun& checked);

    Statistics statistics;             // of the part that is shown
    Statistics whole_run;              // for the tables; its calls are those of the verdict
    std::vector<int64_t> collectives;  // by CommId, in the whole run
    HeatMap waiting;
    // By ProcessId: the longest of the calls that were still going on when the next one began.
    std::vector<std::vector<CallIndex>> long_spans;
    std::vector<ProcessId> by_delay_caused;  // the most first

    // When a call stopped waiting for other ranks; its entry if it never waited.
    [[nodiscard]] int64_t waited_until_ns(const Run& run, CallRef call) const;

private:
    [[nodiscard]] int64_t waited_until_ns(const Run& run, CallRef call, CommId comm, uint32_t column) const;
    void fill_heat_map(const Run& run);
};

}  // namespace lockstep::viewer
