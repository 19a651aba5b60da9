#pragma once

#include <cstdint>

#include "model/trace.hpp"

namespace lockstep::test {

// Each strikes one rank, once.
enum class Mishap : uint8_t {
    none,
    count,
    shape,
    skip,
    extra,
    swap,
    crossed_order,
    wrong_result,
    wrong_delivery,
    nan,
    error,
    thread_overlap,
    leak,
    outsider,
    slow_rank,  // all along
    hang,
    count_of_mishaps
};

// A job on enough ranks for a skim to pass over most of it: a loop on the world and its halves, with varying counts,
// threads and checksums. The same seed gives the same job. With `skew_ns`, the upper half's clock is that far ahead.
[[nodiscard]] Trace wide_run(uint32_t seed, Mishap mishap, int64_t skew_ns = 0);

}  // namespace lockstep::test
