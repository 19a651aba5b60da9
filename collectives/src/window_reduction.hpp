#pragma once

#include <span>

#include "reduction.hpp"
#include "shared_window.hpp"
#include "tiling.hpp"

// reduce_tensor and reduce_blocks, for host tensors of ranks that share a window.
namespace lockstep::collectives {

void reduce_tensor_in(SharedWindow& window, const Call& call, const TensorView& input, const TensorView& output,
                      const Reduction& reduction, AxisSet fast_axes);

void reduce_blocks_in(SharedWindow& window, const Call& call, const TensorView& input, std::span<const int64_t> lengths,
                      const TensorView& output, ReduceOp op, AxisSet fast_axes);

}  // namespace lockstep::collectives
