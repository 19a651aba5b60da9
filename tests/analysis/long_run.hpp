#pragma once

#include <cstdint>

#include "model/trace.hpp"

namespace lockstep::test {

// The world and its two halves come first. Any other communicator is a copy that is freed after one call.
inline constexpr CommId lasting_comms = 3;

// A random job that is long enough for the checker to forget most of it: a loop of a few calls, with up to three
// faults that strike once or keep recurring. The same seed gives the same job.
[[nodiscard]] Trace long_run(uint32_t seed, bool faulty);

}  // namespace lockstep::test
