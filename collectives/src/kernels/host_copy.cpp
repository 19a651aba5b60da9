#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "kernels/host_kernels.hpp"
#include "kernels/host_streaming.hpp"
#include "kernels/indexing.hpp"

namespace lockstep::collectives {
namespace {

using Axis = CopyPlan::Axis;

constexpr int64_t vector_bytes = 16;

template <typename Word>
struct Lanes {
    using Vector __attribute__((vector_size(vector_bytes))) = Word;
    static constexpr int64_t count = vector_bytes / sizeof(Word);
};

// Alternates the lanes of two vectors, starting at lane `first` of each.
template <int64_t first, typename Vector, size_t... lane>
Vector interleave(Vector left, Vector right, std::index_sequence<lane...>) {
    constexpr size_t lanes = sizeof...(lane);
#ifdef __clang__
    return __builtin_shufflevector(left, right, (first + lane / 2 + lane % 2 * lanes)...);
#else
    return __builtin_shuffle(left, right, Vector{(first + lane / 2 + lane % 2 * lanes)...});
#endif
}

// Transposes one vector's worth of rows and columns in registers: log2(lanes) rounds of interleaving do that.
template <typename Word>
void transpose_square(const char* from, int64_t from_stride, char* to, int64_t to_stride) {
    using Vector = typename Lanes<Word>::Vector;
    constexpr int64_t lanes = Lanes<Word>::count;
    constexpr std::make_index_sequence<lanes> every_lane;
    Vector rows[lanes];
    for (int64_t row = 0; row < lanes; ++row) std::memcpy(&rows[row], from + row * from_stride, vector_bytes);
    for (int64_t round = 1; round < lanes; round *= 2) {
        Vector mixed[lanes];
        for (int64_t row = 0; row < lanes / 2; ++row) {
            mixed[2 * row] = interleave<0>(rows[row], rows[row + lanes / 2], every_lane);
            mixed[2 * row + 1] = interleave<lanes / 2>(rows[row], rows[row + lanes / 2], every_lane);
        }
        for (int64_t row = 0; row < lanes; ++row) rows[row] = mixed[row];
    }
    for (int64_t row = 0; row < lanes; ++row) std::memcpy(to + row * to_stride, &rows[row], vector_bytes);
}

template <typename Word>
void copy_word_by_word(const char* from, char* to, Axis outer, Axis inner) {
    for (int64_t row = 0; row < outer.length; ++row, from += outer.from_stride, to += outer.to_stride) {
        for (int64_t column = 0; column < inner.length; ++column) {
            std::memcpy(to + column * inner.to_stride, from + column * inner.from_stride, sizeof(Word));
        }
    }
}

// A tile whose source is contiguous along the outer axis, and its destination along the inner one.
template <typename Word, int64_t side>
void transpose_tile(const char* from, int64_t from_stride, char* to, int64_t to_stride) {
    constexpr int64_t word = sizeof(Word);
    for (int64_t row = 0; row < side; row += Lanes<Word>::count) {
        for (int64_t column = 0; column < side; column += Lanes<Word>::count) {
            transpose_square<Word>(from + row * word + column * from_stride, from_stride,
                                   to + row * to_stride + column * word, to_stride);
        }
    }
}

// For a source that runs along the outer axis. Tiles use the whole of each cache line on both sides.
template <typename Word>
void copy_in_tiles(const char* from, char* to, Axis outer, Axis inner) {
    constexpr int64_t word = sizeof(Word);
    constexpr int64_t side = std::max<int64_t>(16, cache_line_bytes / word);
    const bool transposes = outer.from_stride == word && inner.to_stride == word;
    for (int64_t row = 0; row < outer.length; row += side) {
        for (int64_t column = 0; column < inner.length; column += side) {
            const char* source = from + row * outer.from_stride + column * inner.from_stride;
            char* target = to + row * outer.to_stride + column * inner.to_stride;
            const Axis rows{std::min(side, outer.length - row), outer.from_stride, outer.to_stride};
            const Axis columns{std::min(side, inner.length - column), inner.from_stride, inner.to_stride};
            if (transposes && rows.length == side && columns.length == side) {
                transpose_tile<Word, side>(source, inner.from_stride, target, outer.to_stride);
            } else {
                copy_word_by_word<Word>(source, target, rows, columns);
            }
        }
    }
}

template <typename Word>
void copy_plane(const char* from, char* to, Axis outer, Axis inner) {
    constexpr int64_t word = sizeof(Word);
    if (inner.from_stride == word && inner.to_stride == word && inner.length * word >= 2 * vector_bytes) {
        for (int64_t row = 0; row < outer.length; ++row) {
            std::memcpy(to + row * outer.to_stride, from + row * outer.from_stride, inner.length * word);
        }
    } else if (outer.length > 1 && std::abs(outer.from_stride) < std::abs(inner.from_stride)) {
        copy_in_tiles<Word>(from, to, outer, inner);
    } else {
        copy_word_by_word<Word>(from, to, outer, inner);
    }
}

}  // namespace

void copy_on_host(const CopyPlan& plan) {
    const int fixed_axes = plan.from_rows || plan.to_rows ? 1 : 0;
    int outer_axes = plan.axis_count;
    const Axis inner = outer_axes > fixed_axes ? plan.axes[--outer_axes] : Axis{1, 0, 0};
    const Axis outer = outer_axes > fixed_axes ? plan.axes[--outer_axes] : Axis{1, 0, 0};
    const int64_t planes = plan.words / (outer.length * inner.length);
    with_word(plan, [&](auto word) {
        if (planes == plan.words) return copy_words<decltype(word)>(plan, 0, 1);
        for (int64_t plane = 0; plane < planes; ++plane) {
            const Offsets offsets = offsets_of(plan, outer_axes, plane);
            copy_plane<decltype(word)>(plan.from + offsets.from, plan.to + offsets.to, outer, inner);
        }
    });
}

void empty_and_refill(char* buffer, std::span<char> output, std::span<const char> input) {
    using Vector __attribute__((vector_size(32), aligned(1), may_alias)) = char;
    const int64_t blocks = std::min(std::ssize(output), std::ssize(input)) / block_bytes;
    with_wide_vectors([=] {
        in_streams(blocks, [=](int64_t block) {
            char* const held = buffer + block * block_bytes;
            char* const to = output.data() + block * block_bytes;
            const char* const from = input.data() + block * block_bytes;
            prefetch_beyond(held);
            prefetch_beyond(to);
            prefetch_beyond(from);
            for (size_t i = 0; i < block_bytes / sizeof(Vector); ++i) {
                reinterpret_cast<Vector*>(to)[i] = reinterpret_cast<const Vector*>(held)[i];
                reinterpret_cast<Vector*>(held)[i] = reinterpret_cast<const Vector*>(from)[i];
            }
        });
    });
    const int64_t common = blocks * block_bytes;
    std::memcpy(output.data() + common, buffer + common, output.size() - common);
    std::memcpy(buffer + common, input.data() + common, input.size() - common);
}

}  // namespace lockstep::collectives
