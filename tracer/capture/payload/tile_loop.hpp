#pragma once

#include "capture/payload/tiles.hpp"

namespace lockstep::capture {
namespace {

// GCC finds neither instruction by itself.
#if defined(__AVX2__)
struct Vector {
    using Words = uint64_t __attribute__((vector_size(32)));
    using Halves = int __attribute__((vector_size(32)));
    static Words swap_halves(Words words) { return Words(__builtin_ia32_pshufd256(Halves(words), 0xb1)); }
    static Words multiply_low_halves(Words one, Words other) {
        return Words(__builtin_ia32_pmuludq256(Halves(one), Halves(other)));
    }
};
#elif defined(__SSE2__)
struct Vector {
    using Words = uint64_t __attribute__((vector_size(16)));
    using Halves = int __attribute__((vector_size(16)));
    static Words swap_halves(Words words) { return Words(__builtin_ia32_pshufd(Halves(words), 0xb1)); }
    static Words multiply_low_halves(Words one, Words other) {
        return Words(__builtin_ia32_pmuludq128(Halves(one), Halves(other)));
    }
};
#else
using Vector = OneWord;
#endif

constexpr struct RowKeys {
    uint64_t keys[tile_rows] = {};
    constexpr RowKeys() {
        for (uint64_t row = 0; row < tile_rows; ++row) keys[row] = row_key(row);
    }
} row_keys;

LOCKSTEP_SHARED TileSum sum_rows(const unsigned char* data, uint64_t bytes, uint64_t tile, FloatFormat format) {
    using Words = Vector::Words;
    // Their sums stay in registers.
    constexpr uint64_t vectors_at_once = 8;
    const uint64_t rows = bytes / row_bytes;
    uint64_t terms[tile_strands];
    Words carries{};
    for (uint64_t start = 0; start < row_bytes; start += vectors_at_once * sizeof(Words)) {
        Words sums[vectors_at_once] = {};
        for (uint64_t row = 0; row < rows; ++row) {
#pragma GCC unroll 8
            for (uint64_t vector = 0; vector < vectors_at_once; ++vector) {
                Words words;
                __builtin_memcpy(&words, data + row * row_bytes + start + vector * sizeof words, sizeof words);
                sums[vector] += term_of<Vector>(words, row_keys.keys[row]);
                carries |= exponent_carries(words, format);
            }
        }
#pragma GCC unroll 8
        for (uint64_t vector = 0; vector < vectors_at_once; ++vector) {
            const Words sum = sums[vector];
            __builtin_memcpy(&terms[(start + vector * sizeof sum) / word_bytes], &sum, sizeof sum);
        }
    }
    TileSum result;
    for (uint64_t offset = rows * row_bytes; offset < bytes; offset += word_bytes) {
        const uint64_t word = word_at(data, bytes, offset);
        terms[offset % row_bytes / word_bytes] += term_of<OneWord>(word, row_keys.keys[rows]);
        result.has_non_finite |= (exponent_carries(word, format) & sign_bits(format)) != 0;
    }
    for (uint64_t strand = 0; strand < tile_strands; ++strand)
        result.sum += strand_hash(terms[strand], tile * tile_strands + strand);
    uint64_t signs[sizeof carries / word_bytes];
    const Words all_signs = carries & sign_bits(format);
    __builtin_memcpy(signs, &all_signs, sizeof signs);
    for (const uint64_t sign : signs) result.has_non_finite |= sign != 0;
    return result;
}

// Within the first row, each strand is one word.
LOCKSTEP_SHARED TileSum sum_words(const unsigned char* data, uint64_t bytes, uint64_t tile, FloatFormat format) {
    TileSum result;
    for (uint64_t strand = 0; strand * word_bytes < bytes; ++strand) {
        const uint64_t word = word_at(data, bytes, strand * word_bytes);
        result.sum += strand_hash(term_of<OneWord>(word, row_keys.keys[0]), tile * tile_strands + strand);
        result.has_non_finite |= (exponent_carries(word, format) & sign_bits(format)) != 0;
    }
    return result;
}

// The loops are faster where their length is a constant.
LOCKSTEP_SHARED TileSum sum_tile(const unsigned char* data, uint64_t bytes, uint64_t tile, FloatFormat format) {
    if (bytes < row_bytes) return sum_words(data, bytes, tile, format);
    return bytes == tile_bytes ? sum_rows(data, tile_bytes, tile, format) : sum_rows(data, bytes, tile, format);
}

}  // namespace
}  // namespace lockstep::capture
