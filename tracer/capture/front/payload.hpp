#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "capture/front/recorder.hpp"

namespace lockstep::capture {

struct ReadingOptions {
    bool find_non_finite = false;
    uint64_t keep_up_to_bytes = 0;
};

// One side of a call, read in type-map order.
struct Reading {
    std::vector<uint64_t> checksums;
    bool has_nan = false;
    bool has_infinity = false;
    bool too_large_to_keep = false;
    std::span<const std::byte> data;  // where it was asked for: the job's own memory, or `packed`
    std::vector<std::byte> packed;
};

// Nothing for device memory, for a layout that is not known, and for arguments that MPI will refuse.
[[nodiscard]] std::optional<Reading> read_region(const Region& region, ReadingOptions options);

}  // namespace lockstep::capture
