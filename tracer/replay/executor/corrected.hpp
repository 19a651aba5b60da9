#pragma once

#include <lockstep/collectives/group.hpp>

#include "replay/executor/runner.hpp"

namespace lockstep::replay {

// Makes a call with Api::corrected through the corrected collectives.
[[nodiscard]] Failure call_corrected(const collectives::Group& group, const Fingerprint& call, Addresses addresses);

}  // namespace lockstep::replay
