#pragma once

#include <cstring>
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

// For a small all-reduce whose arguments are valid and need no staging: the one message that reduce_tensor would send.
[[nodiscard]] std::optional<NativeReduction> direct_form(const TensorView& input, const TensorView& output, ReduceOp op,
                                                         const Options& options);

inline void reduce_directly(const Call& call, const TensorView& input, const TensorView& output,
                            const NativeReduction& message) {
    if (input.data() != output.data()) std::memmove(output.data(), input.data(), input.bytes());
    call.transport().all_reduce(output.data(), message);
}

// Rank i gets the reduction of the next lengths[i] rows. The output does not overlap the input.
void reduce_blocks(const Call& call, const TensorView& input, std::span<const int64_t> lengths,
                   const TensorView& output, ReduceOp op);

// One element that leaves any other unchanged under the operation.
struct alignas(16) Identity {
    Identity(Dtype dtype, ReduceOp op);
    unsigned char bytes[16] = {};
};

}  // namespace lockstep::collectives
