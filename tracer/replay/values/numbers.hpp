#pragma once

#include <cstddef>
#include <cstdint>

#include "model/elements.hpp"
#include "model/fingerprint.hpp"

// Arithmetic on elements of any dtype, which need not be aligned.
namespace lockstep::replay {

// Rounds to the nearest value of the dtype.
void store(Dtype dtype, Number value, std::byte* element);

// Of a floating-point or complex dtype.
struct Precision {
    long double epsilon;
    long double smallest_normal;
    long double largest;
};
[[nodiscard]] Precision precision_of(Dtype dtype);
// All whole numbers from 0 to this one fit.
[[nodiscard]] int64_t largest_whole_number(Dtype dtype);

// Sets each element of `inout` to `in OP inout`. A user-defined operation takes the maximum. A mean only sums, and the
// caller divides.
void combine(ReduceOp op, Dtype dtype, const std::byte* in, std::byte* inout, int64_t elements);
void divide(Dtype dtype, std::byte* data, int64_t elements, int32_t divisor);

}  // namespace lockstep::replay
