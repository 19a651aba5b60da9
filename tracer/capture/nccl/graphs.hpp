#pragma once

#include "capture/nccl/nccl_abi.hpp"

// A call on a stream that CUDA is capturing does not run. It goes into a graph, and runs at each replay of that.
namespace lockstep::nccl {

[[nodiscard]] bool is_capturing(Stream* stream);
void note_unseen_replays();

}  // namespace lockstep::nccl
