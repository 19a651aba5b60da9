#pragma once

#include <vector>

#include "analysis/analysis.hpp"
#include "analysis/matching/aligner.hpp"

namespace lockstep {

// No rank leaves a synchronising call before the last has entered it. That bounds the offsets between hosts' clocks.
[[nodiscard]] std::vector<ClockCorrection> align_clocks(const Trace& trace, const std::vector<Alignment>& alignments,
                                                        const std::vector<Matching>& matchings);

}  // namespace lockstep
