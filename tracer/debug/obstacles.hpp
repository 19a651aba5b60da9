#pragma once

#include <optional>
#include <string>

#include "debug/record.hpp"

namespace lockstep::debug {

// Why a rerun cannot get past a step.
struct Obstacle {
    size_t step = 0;
    std::string text;  // sentences, and the command that records what is lacking if any does
};

// The first one that shows before the program starts, or one that no recording would remove if that lies on the way to
// `stop`: the step that a debugger is to reach, or none for all of them.
[[nodiscard]] std::optional<Obstacle> first_obstacle(const Record& record, std::optional<size_t> stop);
// For a step whose result turns out to be lacking.
[[nodiscard]] std::string lack_of_result(const Record& record, Step step);

}  // namespace lockstep::debug
