#pragma once

#include <cstdint>

namespace lockstep::collectives {

enum class Dtype : uint8_t {
    boolean,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
    float16,
    bfloat16,
    float32,
    float64,
    complex64,
    complex128,
};

// Integers wrap around, except in a mean, which is exact and then rounded towards zero. For bool, sum and max are "or",
// and prod and min are "and". A NaN wins min and max. The 16-bit floats are reduced in float32 and rounded once.
enum class ReduceOp : uint8_t { sum, prod, min, max, mean };

}  // namespace lockstep::collectives
