#include <algorithm>

#include "kernels/arithmetic.hpp"

namespace lockstep::collectives {
namespace {

// Works through the pieces a block at a time, so that the inner loops vectorise.
struct HostCombine {
    template <typename T, ReduceOp op>
    static void run(const CombinePlan& plan) {
        using Rules = Arithmetic<T, op>;
        constexpr int64_t block = 512;
        decltype(Rules::widen(T{})) totals[block];
        const int divisor = plan.divisor;
        for (int64_t first = 0; first < plan.elements; first += block) {
            const int64_t count = std::min(block, plan.elements - first);
            const T* piece = static_cast<const T*>(plan.pieces) + first;
            for (int64_t i = 0; i < count; ++i) totals[i] = Rules::widen(piece[i]);
            for (int joined = 1; joined < plan.piece_count; ++joined) {
                piece += plan.elements;
                for (int64_t i = 0; i < count; ++i) totals[i] = Rules::join(totals[i], Rules::widen(piece[i]));
            }
            T* result = static_cast<T*>(plan.result) + first;
            for (int64_t i = 0; i < count; ++i) result[i] = Rules::narrow(totals[i], divisor);
        }
    }
};

}  // namespace

void combine_on_host(const CombinePlan& plan) { run_for<HostCombine>(plan.dtype, plan.op, plan); }

}  // namespace lockstep::collectives
