#pragma once

#include <span>

#include "call.hpp"

// Reductions whose arguments the ranks have agreed on. An output is its input, or does not overlap it.
namespace lockstep::collectives {

struct Reduction {
    static constexpr int everywhere = -1;

    ReduceOp op;
    int contributors;  // what a mean divides by
    int root = everywhere;
};

// The output is absent on a rank that gets no result.
void reduce_tensor(const Call& call, const TensorView& input, const TensorView& output, const Reduction& reduction);

// Rank i gets the reduction of the next lengths[i] rows. The output does not overlap the input.
void reduce_blocks(const Call& call, const TensorView& input, std::span<const int64_t> lengths,
                   const TensorView& output, ReduceOp op);

// One element that leaves any other unchanged under the operation.
struct alignas(16) Identity {
    Identity(Dtype dtype, ReduceOp op);
    unsigned char bytes[16] = {};
};

}  // namespace lockstep::collectives
