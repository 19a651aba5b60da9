#pragma once

#include <cstdint>
#include <span>

#include "analysis/matching/likeness.hpp"

namespace lockstep {

// A rank's calls on a communicator, from the one at which it differs from another rank.
struct Remainder {
    ProcessId process = no_id;
    std::span<const CallIndex> calls;
    bool closed = false;  // no more will come
};

// How many calls of one side have no partner on the other. Both are 0 if the two first calls belong together.
struct Shift {
    uint32_t reference = 0;
    uint32_t other = 0;

    explicit operator bool() const { return reference + other > 0; }
};

// Tries leaving out calls on either side, and picks what makes the following ones agree best.
[[nodiscard]] Shift best_shift(const Likenesses& likenesses, const Remainder& reference, const Remainder& other);

}  // namespace lockstep
