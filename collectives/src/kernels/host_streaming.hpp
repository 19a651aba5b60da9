#pragma once

#include <algorithm>
#include <cstdint>

// How a kernel that is bound by memory walks through its arrays.
namespace lockstep::collectives {

inline constexpr int64_t cache_line_bytes = 64;
inline constexpr int64_t block_bytes = 2 * cache_line_bytes;

// The processor's own guesses end at each page.
[[gnu::always_inline]] inline void prefetch_beyond(const void* block) {
    constexpr int64_t distance = 4 * block_bytes;
    __builtin_prefetch(static_cast<const char*>(block) + distance);
    __builtin_prefetch(static_cast<const char*>(block) + distance + cache_line_bytes);
}

// Calls `visit(block)` for the blocks 0 to count - 1, as up to four streams in turns: a core gets a tenth more from
// memory that way. An odd length keeps the streams in different cache sets.
template <typename Visit>
void in_streams(int64_t count, const Visit& visit) {
    constexpr int64_t shortest_stream = 128;
    const int64_t length = count / std::clamp<int64_t>(count / shortest_stream, 1, 4) | 1;
    for (int64_t first = 0; first < length; ++first) {
        for (int64_t block = first; block < count; block += length) visit(block);
    }
}

// Runs `kernel`, compiled for AVX2 where the processor has it. That fuses no products, so both versions round alike.
template <typename Kernel>
void with_wide_vectors(const Kernel& kernel) {
#ifdef __x86_64__
    struct Wide {
        [[gnu::target("avx2"), gnu::flatten]] static void run(const Kernel& inlined) { inlined(); }
    };
    if (__builtin_cpu_supports("avx2")) return Wide::run(kernel);
#endif
    kernel();
}

}  // namespace lockstep::collectives
