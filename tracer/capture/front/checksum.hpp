#pragma once

#include <cstddef>
#include <cstdint>

// The loops over a payload's bytes, built once for every CPU and once for those with AVX2.
namespace lockstep::capture {

// Room for xxHash's state, whose header stays out of this one.
struct alignas(64) HashState {
    unsigned char bytes[640];
};

struct ChecksumKernels {
    // XXH3 with 64 bits and no seed, at once or piece by piece.
    uint64_t (*hash)(const void* data, size_t bytes);
    void (*start)(HashState& state);
    void (*add)(HashState& state, const void* data, size_t bytes);
    uint64_t (*finish)(const HashState& state);
    // Whether any number has all its exponent bits set. `exponents` has those bits of the numbers in 8 bytes.
    bool (*any_non_finite)(const void* data, size_t bytes, uint64_t exponents);
};

extern const ChecksumKernels portable_checksum_kernels;
extern const ChecksumKernels avx2_checksum_kernels;

}  // namespace lockstep::capture
