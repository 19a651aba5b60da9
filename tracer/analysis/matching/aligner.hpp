#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "analysis/alignment.hpp"
#include "analysis/matching/judge.hpp"
#include "analysis/matching/lanes.hpp"
#include "analysis/matching/likeness.hpp"
#include "analysis/matching/walk.hpp"
#include "analysis/standing.hpp"

namespace lockstep {

struct FaultyColumn {
    uint32_t column = 0;
    Verdict verdict;
};

// What lining up a communicator's calls brought to light.
struct Matching {
    LaneLayout layout;
    std::vector<Edit> edits;
    NumberSet unsure;  // as in Lineup
    NumberSet doubtful;
    bool interrupted = false;          // as in Bearings
    std::vector<FaultyColumn> faulty;  // ascending
    NumberSet irregular;               // any other column has no fault, and all its calls come from one place
    uint32_t clean_columns = 0;        // those before the first error or edit

    // The columns below the watermark, which later calls will not change.
    Lineup settled;
};

// Calls match by their order. Ranks may rightly reach one call from different lines, so lanes are shifted against each
// other only to explain a proven mismatch, or a proven hang where `standings` tells of one. It goes on from `earlier`,
// where there is one, which covers the lanes' first calls.
[[nodiscard]] Alignment align(const Trace& trace, CommId comm, const Likenesses& likenesses, const Lineup* earlier,
                              Matching& matching, std::span<const Standing> standings = {});

}  // namespace lockstep
