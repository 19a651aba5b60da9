#pragma once

#include <optional>
#include <vector>

#include "replay/emit/dialect.hpp"
#include "replay/plan/layout.hpp"
#include "replay/planner/order.hpp"

// What goes into a reproducer, whichever library it calls.
namespace lockstep::replay {

// Comments without their marks.
[[nodiscard]] Lines heading_of(const Plan& plan);

// The merged scripts. Throws Error if they are too long to read.
[[nodiscard]] std::vector<SharedStep> readable_steps(const Plan& plan);

// A reproducer cannot use the corrected collectives, so it passes what they would: whole, dense arrays.
[[nodiscard]] Fingerprint uncorrected(Fingerprint call);

// A short input is spelled out, if the plan has it.
[[nodiscard]] std::optional<Lines> literal_input(const Plan& plan, const Call& call, const Layout& input);

}  // namespace lockstep::replay
