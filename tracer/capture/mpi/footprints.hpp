#pragma once

#include <atomic>

#include "capture/mpi/describe.hpp"

// The memory that unfinished collectives are using.
namespace lockstep::capture {

// How many of them a new call's buffers must be compared with.
inline std::atomic<size_t> footprint_count = 0;

void add_footprint(const void* owner, const Description& call, Addresses at);
void remove_footprint(const void* owner);
[[nodiscard]] bool overlaps_a_footprint(const Description& call, Addresses at);

[[nodiscard]] inline bool overlaps_pending(const Description& call, Addresses at) {
    if (footprint_count.load(std::memory_order_relaxed) == 0) [[likely]]
        return false;
    return overlaps_a_footprint(call, at);
}

}  // namespace lockstep::capture
