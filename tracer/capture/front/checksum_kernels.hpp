#pragma once

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "capture/front/checksum.hpp"

// Everything here has internal linkage, so that code built for AVX2 never stands in for the portable build.
namespace lockstep::capture {

static_assert(sizeof(XXH3_state_t) <= sizeof(HashState));
static_assert(alignof(HashState) % alignof(XXH3_state_t) == 0);

static bool any_non_finite(const void* data, size_t bytes, uint64_t exponents) {
#ifdef __AVX2__
    using Lanes = uint64_t __attribute__((vector_size(32)));
#else
    using Lanes = uint64_t __attribute__((vector_size(16)));
#endif
    // Adding one to an exponent of all ones carries into the sign bit.
    const uint64_t ones = exponents & ~(exponents << 1);
    const auto* next = static_cast<const unsigned char*>(data);
    Lanes carries{};
    const auto take = [&](size_t length) {
        Lanes numbers{};
        __builtin_memcpy(&numbers, next, length);
        carries |= (numbers & exponents) + ones;
        next += length;
    };
#pragma GCC unroll 4
    for (size_t step = 0; step < bytes / sizeof(Lanes); ++step) take(sizeof(Lanes));
    take(bytes % sizeof(Lanes));
    uint64_t all = 0;
    for (size_t lane = 0; lane < sizeof(Lanes) / sizeof all; ++lane) all |= carries[lane];
    return (all & (exponents + ones)) != 0;
}

static constexpr ChecksumKernels checksum_kernels{
    .hash = [](const void* data, size_t bytes) -> uint64_t { return XXH3_64bits(data, bytes); },
    .start = [](HashState& state) { XXH3_64bits_reset(reinterpret_cast<XXH3_state_t*>(&state)); },
    .add = [](HashState& state, const void* data,
              size_t bytes) { XXH3_64bits_update(reinterpret_cast<XXH3_state_t*>(&state), data, bytes); },
    .finish = [](const HashState& state) -> uint64_t {
        return XXH3_64bits_digest(reinterpret_cast<const XXH3_state_t*>(&state));
    },
    .any_non_finite = any_non_finite,
};

}  // namespace lockstep::capture
