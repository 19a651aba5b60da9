#pragma once

#include <string>

#include "replay/plan/plan.hpp"

namespace lockstep::replay {

// A reproducer for torchrun. Throws Error if torch.distributed cannot make one of the calls.
[[nodiscard]] std::string torch_script(const Plan& plan);

}  // namespace lockstep::replay
