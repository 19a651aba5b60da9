// GCC would turn the loops that only copy into memcpy, and so send every block through the stack.
#ifndef __clang__
#pragma GCC optimize("no-tree-loop-distribute-patterns")
#endif

#include <cstring>
#include <type_traits>
#include <vector>

#include "kernels/arithmetic.hpp"
#include "kernels/host_kernels.hpp"
#include "kernels/host_streaming.hpp"
#include "lockstep/collectives/tensor.hpp"

namespace lockstep::collectives {
namespace {

// Works through the pieces a block at a time, so that the inner loops vectorise and the totals stay in registers. A
// loop that is unrolled entirely would be left scalar.
template <typename T, ReduceOp op>
[[gnu::always_inline]] inline void combine_block(const Combination& plan, int64_t first, int64_t count) {
    using Rules = Arithmetic<T, op>;
    decltype(Rules::widen(T{})) totals[block_bytes / sizeof(T)];
    const T* piece = static_cast<const T*>(plan.pieces[0]) + first;
    prefetch_beyond(piece);
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) totals[i] = Rules::widen(piece[i]);
    for (const void* const next : plan.pieces.subspan(1)) {
        piece = static_cast<const T*>(next) + first;
        prefetch_beyond(piece);
#pragma GCC unroll 4
        for (int64_t i = 0; i < count; ++i) totals[i] = Rules::join(totals[i], Rules::widen(piece[i]));
    }
    T values[block_bytes / sizeof(T)];
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) values[i] = Rules::narrow(totals[i], plan.divisor);
    for (void* const whole : plan.results) {
        T* const result = static_cast<T*>(whole) + first;
        prefetch_beyond(result);
        if constexpr (std::is_arithmetic_v<T>) {
#pragma GCC unroll 4
            for (int64_t i = 0; i < count; ++i) result[i] = values[i];
        } else {
            std::memcpy(result, values, count * sizeof(T));
        }
    }
}

struct HostCombine {
    template <typename T, ReduceOp op>
    static void run(const Combination& combination) {
        constexpr int64_t block = block_bytes / sizeof(T);
        const int64_t blocks = combination.elements / block;
        with_wide_vectors([&] {
            const Combination plan = combination;  // no result can alias a copy
            in_streams(blocks, [&](int64_t index) { combine_block<T, op>(plan, index * block, block); });
        });
        const int64_t rest = combination.elements % block;
        if (rest > 0) combine_block<T, op>(combination, blocks * block, rest);
    }
};

}  // namespace

void combine_on_host(const Combination& combination) {
    run_for<HostCombine>(combination.dtype, combination.op, combination);
}

void combine_on_host(const CombinePlan& plan) {
    std::vector<const void*> pieces(plan.piece_count);
    for (int index = 0; index < plan.piece_count; ++index) {
        pieces[index] = static_cast<const char*>(plan.pieces) + index * plan.elements * size_of(plan.dtype);
    }
    combine_on_host({pieces, {&plan.result, 1}, plan.elements, plan.divisor, plan.dtype, plan.op});
}

}  // namespace lockstep::collectives
