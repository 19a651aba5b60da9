#pragma once

#include <cstdint>

#include "model/trace.hpp"

namespace lockstep::test {

// A random job that is long enough for the checker to forget most of it: a loop of a few calls, with up to three
// faults that strike once or keep recurring. The same seed gives the same job.
[[nodiscard]] Trace long_run(uint32_t seed, bool faulty);

}  // namespace lockstep::test
