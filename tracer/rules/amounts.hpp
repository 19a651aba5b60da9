#pragma once

#include <optional>

#include "rules/meeting.hpp"

namespace lockstep {

// Whether what each rank sends is what its peers expect, by type signature. The calls share an operation and a root.
[[nodiscard]] std::optional<Fault> check_amounts(const Meeting& meeting);

}  // namespace lockstep
