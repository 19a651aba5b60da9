#pragma once

#include <cstdint>

#include "model/trace.hpp"

namespace lockstep::test {

// The world and its two halves come first. Any other communicator is a copy that is freed after one call.
inline constexpr CommId lasting_comms = 3;

// A random job that is long enough for the checker to forget most of it: a loop of a few calls, with up to three
// faults that strike once or keep recurring. The same seed gives the same job.
[[nodiscard]] Trace long_run(uint32_t seed, bool faulty);

// How many of them a test tries: LOCKSTEP_LONG_RUNS, or else `quick`. Under a sanitizer, where each takes ten times as
// long, it is a sixth of that.
[[nodiscard]] uint32_t long_run_count(uint32_t quick);

}  // namespace lockstep::test
