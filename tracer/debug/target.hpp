#pragma once

#include <optional>
#include <string>

#include "debug/record.hpp"
#include "model/finding.hpp"

namespace lockstep::debug {

// Where a debugger first stops.
struct Target {
    std::optional<size_t> step;  // just before this one
    bool at_exit = false;
    std::string reason;  // the end of a sentence about the step
};

// The finding is one of the verdict's. Without one, it is the first that blames the rank, or else shows it.
[[nodiscard]] Target find_target(const Record& record, const Finding* finding);

}  // namespace lockstep::debug
