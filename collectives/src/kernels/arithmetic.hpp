#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "kernels/host_device.hpp"
#include "lockstep/collectives/dtype.hpp"

namespace lockstep::collectives {

// result[i] becomes the reduction of element i of every piece, in order. The result may be one of the pieces.
struct CombinePlan {
    const void* pieces = nullptr;  // end to end
    void* result = nullptr;
    int64_t elements = 0;  // of each piece
    int piece_count = 1;
    int divisor = 1;  // of a mean
    Dtype dtype = Dtype::uint8;
    ReduceOp op = ReduceOp::sum;
};

void combine_on_host(const CombinePlan& plan);

struct Boolean {
    uint8_t byte;
};
struct Float16 {
    uint16_t bits;
};
struct BFloat16 {
    uint16_t bits;
};
template <typename Real>
struct Complex {
    Real real;
    Real imaginary;
};

template <typename To, typename From>
LOCKSTEP_HOST_DEVICE To same_bits(From from) {
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

LOCKSTEP_HOST_DEVICE inline float to_float(BFloat16 value) { return same_bits<float>(uint32_t{value.bits} << 16); }

LOCKSTEP_HOST_DEVICE inline float to_float(Float16 value) {
    const uint32_t sign = (value.bits & 0x8000U) << 16;
    const uint32_t magnitude = value.bits & 0x7fffU;
    const uint32_t subnormal = same_bits<uint32_t>(static_cast<float>(static_cast<int32_t>(magnitude)) * 0x1p-24F);
    const uint32_t exponent_shift = magnitude >= 0x7c00U ? 255 - 31 : 127 - 15;
    const uint32_t normal = (magnitude << 13) + (exponent_shift << 23);
    return same_bits<float>(sign | (magnitude < 0x400U ? subnormal : normal));
}

// Drops the low bits, rounding to the nearest and ties to even.
LOCKSTEP_HOST_DEVICE inline uint32_t round_off(uint32_t bits, int dropped) {
    return (bits + (1U << (dropped - 1)) - 1 + ((bits >> dropped) & 1)) >> dropped;
}

LOCKSTEP_HOST_DEVICE inline BFloat16 to_bfloat16(float value) {
    const auto bits = same_bits<uint32_t>(value);
    const bool is_nan = (bits & 0x7fffffffU) > 0x7f800000U;
    return {static_cast<uint16_t>(is_nan ? 0x7fc0U : round_off(bits, 16))};
}

LOCKSTEP_HOST_DEVICE inline Float16 to_float16(float value) {
    const uint32_t sign = (same_bits<uint32_t>(value) >> 16) & 0x8000U;
    const uint32_t magnitude = same_bits<uint32_t>(value) & 0x7fffffffU;
    uint32_t bits = round_off(magnitude - ((127U - 15) << 23), 13);
    // The last place of 0.5 is worth one subnormal step, so the addition does the rounding.
    const uint32_t subnormal = same_bits<uint32_t>(same_bits<float>(magnitude) + 0.5F) - same_bits<uint32_t>(0.5F);
    if (magnitude < same_bits<uint32_t>(0x1p-14F)) bits = subnormal;
    if (magnitude >= same_bits<uint32_t>(0x1p16F)) bits = magnitude > 0x7f800000U ? 0x7e00U : 0x7c00U;
    return {static_cast<uint16_t>(sign | bits)};
}

template <ReduceOp op, typename Number>
LOCKSTEP_HOST_DEVICE Number reduce_pair(Number left, Number right) {
    if constexpr (op == ReduceOp::min || op == ReduceOp::max) {
        const bool right_wins = op == ReduceOp::min ? right < left : right > left;
        const bool right_is_nan = right != right;  // NOLINT(misc-redundant-expression)
        return right_wins || right_is_nan ? right : left;
    } else if constexpr (op == ReduceOp::prod) {
        return left * right;
    } else {
        return left + right;
    }
}

// How elements of type T are reduced: widened to an accumulator, joined in pairs, and narrowed again.
template <typename T, ReduceOp op>
struct Arithmetic {
    static LOCKSTEP_HOST_DEVICE auto widen(T value) {
        if constexpr (std::is_floating_point_v<T> || op == ReduceOp::min || op == ReduceOp::max) {
            return value;
        } else if constexpr (op != ReduceOp::mean) {
            return static_cast<std::make_unsigned_t<T>>(value);  // wraps where signed overflow is undefined
        } else if constexpr (sizeof(T) < 8) {
            return static_cast<int64_t>(value);
        } else {
            return static_cast<__int128_t>(value);
        }
    }
    template <typename Wide>
    static LOCKSTEP_HOST_DEVICE Wide join(Wide left, Wide right) {
        // Narrow unsigned operands would be promoted to int, whose product can overflow.
        using Operand = std::conditional_t<std::is_unsigned_v<Wide> && sizeof(Wide) < 4, uint32_t, Wide>;
        return static_cast<Wide>(reduce_pair<op, Operand>(left, right));
    }
    template <typename Wide>
    static LOCKSTEP_HOST_DEVICE T narrow(Wide total, int divisor) {
        return static_cast<T>(op == ReduceOp::mean ? total / static_cast<Wide>(divisor) : total);
    }
};

template <ReduceOp op>
struct Arithmetic<Boolean, op> {
    static LOCKSTEP_HOST_DEVICE uint8_t widen(Boolean value) { return value.byte != 0; }
    static LOCKSTEP_HOST_DEVICE uint8_t join(uint8_t left, uint8_t right) {
        return op == ReduceOp::prod || op == ReduceOp::min ? left & right : left | right;
    }
    static LOCKSTEP_HOST_DEVICE Boolean narrow(uint8_t total, int) { return {total}; }
};

template <ReduceOp op>
struct Arithmetic<Float16, op> : Arithmetic<float, op> {
    static LOCKSTEP_HOST_DEVICE float widen(Float16 value) { return to_float(value); }
    static LOCKSTEP_HOST_DEVICE Float16 narrow(float total, int divisor) {
        return to_float16(Arithmetic<float, op>::narrow(total, divisor));
    }
};

template <ReduceOp op>
struct Arithmetic<BFloat16, op> : Arithmetic<float, op> {
    static LOCKSTEP_HOST_DEVICE float widen(BFloat16 value) { return to_float(value); }
    static LOCKSTEP_HOST_DEVICE BFloat16 narrow(float total, int divisor) {
        return to_bfloat16(Arithmetic<float, op>::narrow(total, divisor));
    }
};

template <typename Real, ReduceOp op>
struct Arithmetic<Complex<Real>, op> {
    using Number = Complex<Real>;
    static LOCKSTEP_HOST_DEVICE Number widen(Number value) { return value; }
    static LOCKSTEP_HOST_DEVICE Number join(Number left, Number right) {
        if (op != ReduceOp::prod) return {left.real + right.real, left.imaginary + right.imaginary};
        return {left.real * right.real - left.imaginary * right.imaginary,
                left.real * right.imaginary + left.imaginary * right.real};
    }
    static LOCKSTEP_HOST_DEVICE Number narrow(Number total, int divisor) {
        using Part = Arithmetic<Real, op>;
        return {Part::narrow(total.real, divisor), Part::narrow(total.imaginary, divisor)};
    }
};

// One GPU thread's share of a combination.
template <typename T, ReduceOp op>
LOCKSTEP_HOST_DEVICE void combine_elements(const CombinePlan& plan, int64_t thread, int64_t threads) {
    using Rules = Arithmetic<T, op>;
    const T* pieces = static_cast<const T*>(plan.pieces);
    for (int64_t index = thread; index < plan.elements; index += threads) {
        auto total = Rules::widen(pieces[index]);
        for (int piece = 1; piece < plan.piece_count; ++piece) {
            total = Rules::join(total, Rules::widen(pieces[piece * plan.elements + index]));
        }
        static_cast<T*>(plan.result)[index] = Rules::narrow(total, plan.divisor);
    }
}

// These call Kernel::run<T, op>(arguments...) for a dtype and an operation known only at run time.
template <typename Kernel, typename T, typename... Arguments>
void run_for_op(ReduceOp op, const Arguments&... arguments) {
    switch (op) {
        case ReduceOp::sum: return Kernel::template run<T, ReduceOp::sum>(arguments...);
        case ReduceOp::prod: return Kernel::template run<T, ReduceOp::prod>(arguments...);
        case ReduceOp::min: return Kernel::template run<T, ReduceOp::min>(arguments...);
        case ReduceOp::max: return Kernel::template run<T, ReduceOp::max>(arguments...);
        case ReduceOp::mean: return Kernel::template run<T, ReduceOp::mean>(arguments...);
    }
}

template <typename Kernel, typename... Arguments>
void run_for(Dtype dtype, ReduceOp op, const Arguments&... arguments) {
    switch (dtype) {
        case Dtype::boolean: return run_for_op<Kernel, Boolean>(op, arguments...);
        case Dtype::int8: return run_for_op<Kernel, int8_t>(op, arguments...);
        case Dtype::int16: return run_for_op<Kernel, int16_t>(op, arguments...);
        case Dtype::int32: return run_for_op<Kernel, int32_t>(op, arguments...);
        case Dtype::int64: return run_for_op<Kernel, int64_t>(op, arguments...);
        case Dtype::uint8: return run_for_op<Kernel, uint8_t>(op, arguments...);
        case Dtype::uint16: return run_for_op<Kernel, uint16_t>(op, arguments...);
        case Dtype::uint32: return run_for_op<Kernel, uint32_t>(op, arguments...);
        case Dtype::uint64: return run_for_op<Kernel, uint64_t>(op, arguments...);
        case Dtype::float16: return run_for_op<Kernel, Float16>(op, arguments...);
        case Dtype::bfloat16: return run_for_op<Kernel, BFloat16>(op, arguments...);
        case Dtype::float32: return run_for_op<Kernel, float>(op, arguments...);
        case Dtype::float64: return run_for_op<Kernel, double>(op, arguments...);
        case Dtype::complex64: return run_for_op<Kernel, Complex<float>>(op, arguments...);
        case Dtype::complex128: return run_for_op<Kernel, Complex<double>>(op, arguments...);
    }
}

}  // namespace lockstep::collectives
