#pragma once

#include "analysis/checks/case.hpp"

namespace lockstep {

// What the process's DDP still waited for when its last backward pass ended; null if nothing.
[[nodiscard]] const Observation* missing_gradients_of(const Process& process);

// DDP leaves out a bucket that lacks a gradient. That is legal as long as a further backward pass brings it, so it only
// explains what other checks have found. If it does, the case gets those ranks as its suspects.
void explain_by_missing_gradients(const Evidence& evidence, Case& found);

}  // namespace lockstep
