#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "model/dtype.hpp"

namespace lockstep {

// A floating-point format that the compiler lacks.
struct SmallFloat {
    int exponent_bits;
    int fraction_bits;
    bool has_infinity = true;  // without, only the very last pattern is not a number

    [[nodiscard]] int lowest_exponent() const { return 2 - (1 << (exponent_bits - 1)); }
    [[nodiscard]] uint32_t sign() const { return 1U << (exponent_bits + fraction_bits); }
    [[nodiscard]] uint32_t first_special() const { return sign() - (has_infinity ? 1U << fraction_bits : 1U); }

    [[nodiscard]] long double decode(uint32_t bits) const {
        const uint32_t size = bits & (sign() - 1);
        const int biased = static_cast<int>(size >> fraction_bits);
        const uint32_t digits = (size & ((1U << fraction_bits) - 1)) | (biased > 0 ? 1U << fraction_bits : 0U);
        long double value = std::ldexp(digits, std::max(biased - 1, 0) + lowest_exponent() - fraction_bits);
        if (size >= first_special()) value = has_infinity && size == first_special() ? INFINITY : NAN;
        return (bits & sign()) != 0 ? -value : value;
    }

    [[nodiscard]] uint32_t encode(long double value) const {
        if (std::isnan(value)) return sign() - 1;
        const uint32_t sign_bit = std::signbit(value) ? sign() : 0;
        if (std::isinf(value)) return sign_bit | first_special();
        const int exponent = std::max(std::ilogb(value), lowest_exponent());
        const auto digits = std::llrint(std::ldexp(std::fabs(value), fraction_bits - exponent));
        const int64_t size = (int64_t{exponent - lowest_exponent()} << fraction_bits) + digits;
        return sign_bit | static_cast<uint32_t>(std::min<int64_t>(size, first_special()));
    }
};

[[nodiscard]] inline SmallFloat small_float(Dtype dtype) {
    switch (dtype) {
        case Dtype::float8_e4m3: return {4, 3, false};
        case Dtype::float8_e5m2: return {5, 2};
        case Dtype::bfloat16: return {8, 7};
        default: return {5, 10};
    }
}

}  // namespace lockstep
