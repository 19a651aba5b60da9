#pragma once

#include <cstdint>

#include "model/trace.hpp"

namespace lockstep {

// A training loop of five calls a step, two of them on communicators of up to 32 ranks and one nonblocking. Rank 5 is
// slow in the middle third. Rank 2 passes 77 elements for 100 to the first Allreduce after seven tenths of the run.
// With `more_faults`, it does so again in the last step, and rank 3 passes 8 for 16 to a Bcast after nine tenths.
// Names hold what ImGui would take for labels and formats.
[[nodiscard]] Trace generated_run(int32_t ranks, int64_t collectives, bool more_faults = false);

}  // namespace lockstep
