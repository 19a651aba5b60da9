#pragma once

#include <cstdint>
#include <vector>

#include "analysis/alignment.hpp"
#include "analysis/matching/judge.hpp"
#include "analysis/matching/lanes.hpp"
#include "analysis/matching/likeness.hpp"

namespace lockstep {

// Columns of calls that some members made and the others passed over.
struct Edit {
    uint32_t column = 0;
    uint32_t length = 0;
};

// Columns with one verdict.
struct FaultyColumns {
    uint32_t first = 0;
    int64_t repeats = 0;
    Verdict verdict;
};

// What lining up a communicator's calls brought to light.
struct Matching {
    LaneLayout layout;
    std::vector<Edit> edits;
    std::vector<FaultyColumns> faulty;  // by ascending first column
    uint32_t uniform_columns = 0;       // those before the first fault or difference in place
    uint32_t clean_columns = 0;         // those before the first error or edit
};

// Calls match by their order. Ranks may rightly reach one call from different lines, so lanes are shifted against each
// other only to explain a proven mismatch.
[[nodiscard]] Alignment align(const Trace& trace, CommId comm, const Likenesses& likenesses, Matching& matching);

}  // namespace lockstep
