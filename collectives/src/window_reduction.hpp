#pragma once

#include <functional>

#include "call.hpp"
#include "shared_window.hpp"

namespace lockstep::collectives {

// A reduction of host tensors, cut into steps. In each step every rank owns one box, which it combines for all.
struct WindowSteps {
    int64_t count = 0;
    Dtype dtype = Dtype::uint8;
    ReduceOp op = ReduceOp::sum;
    int contributors = 1;
    // This rank's part of an owner's box, which fits into a piece. Absent if the owner has no box in that step.
    std::function<TensorView(int64_t step, int owner)> input;
    // Where its result goes. It is asked for only where `gets_result` holds for this rank.
    std::function<TensorView(int64_t step, int owner)> output;
    std::function<bool(int rank, int owner)> gets_result;
};

// Collective.
void reduce_in_window(const Call& call, SharedWindow& window, const WindowSteps& steps);

}  // namespace lockstep::collectives
