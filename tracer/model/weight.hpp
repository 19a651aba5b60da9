#pragma once

#include <cstdint>
#include <limits>

#include "model/trace.hpp"

namespace lockstep {

// Roughly the memory that a trace and its analysis take. A call that repeats an earlier one takes some 30 bytes; one
// with a count vector or a communicator of its own takes thousands.
[[nodiscard]] int64_t memory_bytes(const Trace& trace);

inline constexpr int64_t any_bytes = std::numeric_limits<int64_t>::max();

// Thrown by a loader whose trace has outgrown the memory that it was allowed.
struct TooHeavy {};

}  // namespace lockstep
