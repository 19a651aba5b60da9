#pragma once

#include <cstdint>
#include <span>

#include "analysis/matching/likeness.hpp"

namespace lockstep {

// A rank's calls on a communicator, around the one at which it differs from another rank.
struct Remainder {
    ProcessId process = no_id;
    std::span<const CallIndex> before;
    std::span<const CallIndex> calls;  // from that one on, as far as the aligner looks
    bool at_end = false;               // the lane ends with these, at least for now
    bool closed = false;               // and the rank has provably made no more
    bool queued = false;               // its host does not wait for these calls
};

// How many calls of one side have no partner on the other. Both are 0 if the two first calls belong together.
struct Shift {
    uint32_t reference = 0;
    uint32_t other = 0;

    [[nodiscard]] uint32_t length() const { return reference + other; }
    explicit operator bool() const { return length() > 0; }
};

// Tries leaving out calls on either side, and picks what makes the following ones agree best.
[[nodiscard]] Shift best_shift(const Likenesses& likenesses, const Remainder& reference, const Remainder& other);

}  // namespace lockstep
