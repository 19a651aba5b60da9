#pragma once

#include <string>

#include "replay/run/outcomes.hpp"

namespace lockstep::replay {

// Adds what only the library that issued the calls can tell: what it substituted, and for torch, why a rank was
// aborted or a valid call refused.
void add_issuers_account(const Plan& plan, const Observation& seen, const std::string& folder, Result& result);

// What the ranks wrote to their own files in place of the standard error.
[[nodiscard]] std::string errors_of_ranks(const Plan& plan, const std::string& folder);

}  // namespace lockstep::replay
