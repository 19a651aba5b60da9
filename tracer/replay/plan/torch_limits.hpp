#pragma once

#include <string>

#include "replay/plan/plan.hpp"

namespace lockstep::replay {

// What the call needs that torch.distributed does not have, such as "derived datatypes". Empty if it needs nothing.
[[nodiscard]] std::string what_torch_lacks(const Plan& plan, Step step);

// Whether a count vector of the call gives these peers different counts.
[[nodiscard]] bool has_unequal_blocks(const Fingerprint& call, int32_t peers);

}  // namespace lockstep::replay
