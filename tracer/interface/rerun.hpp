#pragma once

#include <cstdlib>
#include <string_view>

#include "interface/variables.hpp"

namespace lockstep {

// Whether the job is recorded for `lockstep debug`, or this is its rerun. The corrected collectives then move data only
// in ways that the tracer sees. It is the same on all ranks.
[[nodiscard]] inline bool serves_a_rerun() {
    const auto value = [](const char* name) {
        const char* const text = std::getenv(name);
        return std::string_view{text != nullptr ? text : ""};
    };
    const bool keeps_data = value(variable::payload) == "full" || !value(variable::payload_only).empty();
    return (keeps_data && value(variable::messages) == "1") || !value(variable::feed).empty();
}

}  // namespace lockstep
