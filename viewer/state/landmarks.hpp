#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "viewer/state/loops.hpp"
#include "viewer/state/sheet.hpp"

namespace lockstep::viewer {

// What one finds one's way by on a sheet: its loops, its steps and its columns' numbers.
struct Landmarks {
    struct StepStart {
        uint32_t column = 0;
        std::optional<int64_t> step;  // none where calls belong to no step
    };
    // So many calls from before this column are not in memory.
    struct Skip {
        uint32_t column = 0;
        int64_t calls = 0;
    };

    Landmarks(const Run& run, const Sheet& sheet);

    [[nodiscard]] std::optional<int64_t> step_at(uint32_t column) const;
    // It runs on across communicators, and from one part of a run to the next.
    [[nodiscard]] int64_t number_of(uint32_t column) const;

    uint32_t columns = 0;
    std::vector<Loop> loops;
    std::vector<StepStart> steps;
    std::vector<Skip> skips;
};

}  // namespace lockstep::viewer
