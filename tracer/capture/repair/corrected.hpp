#pragma once

#include <cstdint>

#include "model/fingerprint.hpp"

// The corrected collectives, through their C API. The library is loaded at the first call. Failures throw Error.
namespace lockstep::capture::repair {

[[nodiscard]] bool has_corrected_dtype(Dtype dtype);
[[nodiscard]] bool has_corrected_reduction(Dtype dtype, ReduceOp op);

void copy_bytes(void* to, Device to_device, const void* from, Device from_device, int64_t bytes);

// A reduction of dense host memory.
struct DenseReduction {
    uintptr_t comm;
    const void* input;
    void* result;  // may be the input; null where there is none
    int64_t elements;
    Dtype dtype;
    ReduceOp op;
    int32_t root;  // or no_root
};

// Of any length.
void reduce_in_chunks(const DenseReduction& reduction);
// Of lengths that differ. Each element is the reduction over the ranks that have it.
void reduce_padded(const DenseReduction& reduction);

}  // namespace lockstep::capture::repair
