#pragma once

#include <cstdint>
#include <span>

#include "lockstep/collectives/dtype.hpp"

// Kernels that only the host has.
namespace lockstep::collectives {

// Like a CombinePlan, for pieces that lie anywhere. Every result gets the same values, and may be one of the pieces.
struct Combination {
    std::span<const void* const> pieces;
    std::span<void* const> results;
    int64_t elements;
    int divisor;
    Dtype dtype;
    ReduceOp op;
};

void combine_on_host(const Combination& combination);

// Copies from `buffer` to `output`, and from `input` to `buffer`, in one pass.
void empty_and_refill(char* buffer, std::span<char> output, std::span<const char> input);

}  // namespace lockstep::collectives
