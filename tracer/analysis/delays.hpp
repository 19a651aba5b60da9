#pragma once

#include <string>
#include <vector>

#include "analysis/statistics.hpp"

namespace lockstep {

// Completes the ranks' times in collectives with the sums that they kept themselves. A wait for a rank that was itself
// waiting is passed on to the one that was at work.
void follow_delays(const Trace& trace, std::vector<RankTime>& ranks);

// "It took 2.4 s longer than the others between a.c:36 in main and a.c:22 in exchange."
[[nodiscard]] std::string loss_text(const Trace& trace, const TimeSpent::InStretch& loss);

}  // namespace lockstep
