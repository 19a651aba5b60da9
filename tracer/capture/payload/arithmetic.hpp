#pragma once

#include <cstdint>

#include "model/hash.hpp"

// The checksum and the search for NaNs, as the host and the CUDA kernel share them. It keeps to C++17. Traces store the
// results, so any change to them needs a new ChecksumMethod.
//
// Data is cut into tiles of 16 rows of 32 words, and filled up with zeros to a whole word. A column of a tile is a
// strand. Each strand is hashed with its number, and the hashes are added, so any threads may take them in any order.
#ifdef __CUDACC__
#define LOCKSTEP_SHARED __host__ __device__ __forceinline__
#define LOCKSTEP_EACH_ROW _Pragma("unroll")
#else
// Always inlined, so that code built for AVX2 never stands in for the portable build.
#define LOCKSTEP_SHARED [[gnu::always_inline]] inline
#define LOCKSTEP_EACH_ROW _Pragma("GCC unroll 16")
#endif

namespace lockstep::capture {

inline constexpr uint64_t word_bytes = 8;
inline constexpr uint64_t tile_strands = 32;
inline constexpr uint64_t tile_rows = 16;
inline constexpr uint64_t row_bytes = tile_strands * word_bytes;
inline constexpr uint64_t tile_bytes = tile_rows * row_bytes;
inline constexpr uint64_t nowhere = ~uint64_t{0};

// Zeros for data that is not searched.
struct FloatFormat {
    uint64_t bytes = 0;
    uint64_t exponents = 0;  // the exponent bits of all the numbers in a word
};

// What some of the strands of one block of data come to.
struct Scan {
    uint64_t sum = 0;
    uint64_t first_nan = nowhere;  // in bytes from the start
    uint64_t first_infinity = nowhere;

    LOCKSTEP_SHARED void add(const Scan& other) {
        sum += other.sum;
        if (other.first_nan < first_nan) first_nan = other.first_nan;
        if (other.first_infinity < first_infinity) first_infinity = other.first_infinity;
    }
    [[nodiscard]] uint64_t checksum(uint64_t bytes) const { return hash_of(sum, bytes); }
};

LOCKSTEP_SHARED constexpr uint64_t spread(uint64_t number) { return (number + 1) * 0x9e3779b97f4a7c15; }
LOCKSTEP_SHARED constexpr uint64_t row_key(uint64_t row) { return scramble(spread(row)); }
LOCKSTEP_SHARED uint64_t strand_hash(uint64_t terms, uint64_t strand) { return scramble(terms + spread(strand)); }

// The two steps for which a vector of words has instructions of its own.
struct OneWord {
    using Words = uint64_t;
    LOCKSTEP_SHARED static Words swap_halves(Words word) { return word << 32 | word >> 32; }
    LOCKSTEP_SHARED static Words multiply_low_halves(Words one, Words other) {
        return (one & 0xffffffff) * (other & 0xffffffff);
    }
};

// What a word adds to its strand. A change within one half of the word always changes it.
template <typename Unit>
LOCKSTEP_SHARED typename Unit::Words term_of(typename Unit::Words words, uint64_t key) {
    const auto keyed = words ^ key;
    const auto swapped = Unit::swap_halves(keyed);
    return Unit::multiply_low_halves(keyed, swapped) + swapped;
}

LOCKSTEP_SHARED uint64_t lowest_exponent_bits(FloatFormat format) {
    return format.exponents & ~(format.exponents << 1);
}
LOCKSTEP_SHARED uint64_t sign_bits(FloatFormat format) { return format.exponents + lowest_exponent_bits(format); }
// Adding one to an exponent of all ones carries into the sign bit.
template <typename Words>
LOCKSTEP_SHARED Words exponent_carries(Words words, FloatFormat format) {
    return (words & format.exponents) + lowest_exponent_bits(format);
}

// A GPU cannot load a word from just any address.
LOCKSTEP_SHARED bool loads_whole_words([[maybe_unused]] const unsigned char* data) {
#ifdef __CUDA_ARCH__
    return reinterpret_cast<uintptr_t>(data) % word_bytes == 0;
#else
    return true;
#endif
}

LOCKSTEP_SHARED uint64_t whole_word_at(const unsigned char* data) {
#ifdef __CUDA_ARCH__
    return *reinterpret_cast<const uint64_t*>(data);
#else
    uint64_t word = 0;
    __builtin_memcpy(&word, data, word_bytes);
    return word;
#endif
}

// Zeros stand for what lies past the end.
LOCKSTEP_SHARED uint64_t word_at(const unsigned char* data, uint64_t bytes, uint64_t offset) {
    if (offset + word_bytes <= bytes && loads_whole_words(data)) return whole_word_at(data + offset);
    uint64_t word = 0;
    for (uint64_t byte = 0; byte < word_bytes && offset + byte < bytes; ++byte)
        word |= uint64_t{data[offset + byte]} << 8 * byte;
    return word;
}

LOCKSTEP_SHARED void note_non_finite(uint64_t word, uint64_t offset, FloatFormat format, Scan& scan) {
    const uint64_t magnitude_bits = (uint64_t{1} << (8 * format.bytes - 1)) - 1;
    const uint64_t infinity = format.exponents & magnitude_bits;
    for (uint64_t byte = 0; byte < word_bytes; byte += format.bytes) {
        const uint64_t magnitude = word >> 8 * byte & magnitude_bits;
        scan.add({0, magnitude > infinity ? offset + byte : nowhere, magnitude == infinity ? offset + byte : nowhere});
    }
}

// Every `step`th strand from `first`. The data may be the rest of a block, from its tile `first_tile` on.
LOCKSTEP_SHARED Scan scan_strands(const unsigned char* data, uint64_t bytes, FloatFormat format, uint64_t first,
                                  uint64_t step, uint64_t first_tile = 0) {
    Scan scan;
    for (uint64_t strand = first;; strand += step) {
        const uint64_t start = strand / tile_strands * tile_bytes + strand % tile_strands * word_bytes;
        if (start >= bytes) return scan;
        uint64_t terms = 0;
        uint64_t carries = 0;
        const auto take = [&](uint64_t row, uint64_t word) {
            terms += term_of<OneWord>(word, row_key(row));
            carries |= exponent_carries(word, format);
        };
        const uint64_t rows_left = (bytes - start + row_bytes - 1) / row_bytes;
        const uint64_t rows = rows_left < tile_rows ? rows_left : tile_rows;
        // Without a branch between its loads, a thread has them all under way at once.
        if (start + (tile_rows - 1) * row_bytes + word_bytes <= bytes && loads_whole_words(data)) {
            LOCKSTEP_EACH_ROW
            for (uint64_t row = 0; row < tile_rows; ++row) take(row, whole_word_at(data + start + row * row_bytes));
        } else {
            for (uint64_t row = 0; row < rows; ++row) take(row, word_at(data, bytes, start + row * row_bytes));
        }
        for (uint64_t row = 0; (carries & sign_bits(format)) != 0 && row < rows; ++row) {
            const uint64_t offset = start + row * row_bytes;
            note_non_finite(word_at(data, bytes, offset), first_tile * tile_bytes + offset, format, scan);
        }
        scan.sum += strand_hash(terms, first_tile * tile_strands + strand);
    }
}

}  // namespace lockstep::capture
