#include "replay/values/numbers.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "model/small_float.hpp"

namespace lockstep::replay {
namespace {

using Wide = WideInteger;
__extension__ using WideBits = unsigned __int128;

template <typename T>
void write(T value, std::byte* element, size_t bytes = sizeof(T)) {
    std::memcpy(element, &value, bytes);
}

void store_real(Dtype dtype, long double value, std::byte* element) {
    switch (dtype) {
        case Dtype::float32: return write(static_cast<float>(value), element);
        case Dtype::float64: return write(static_cast<double>(value), element);
        case Dtype::float128:
            // The padding must not be left to chance.
            std::memset(element, 0, info(dtype).bytes);
            return write(value, element, long_double_bytes);
        default: return write(small_float(dtype).encode(value), element, info(dtype).bytes);
    }
}

void store_integer(Dtype dtype, Wide value, std::byte* element) {
    if (dtype == Dtype::boolean) value = value != 0;
    switch (info(dtype).bytes) {
        case 1: return write(static_cast<uint8_t>(value), element);
        case 2: return write(static_cast<uint16_t>(value), element);
        case 4: return write(static_cast<uint32_t>(value), element);
        case 8: return write(static_cast<uint64_t>(value), element);
        default: return write(value, element);
    }
}

// Sums and products wrap.
Wide combine_integers(ReduceOp op, Wide left, Wide right) {
    switch (op) {
        case ReduceOp::sum:
        case ReduceOp::mean: return static_cast<Wide>(static_cast<WideBits>(left) + static_cast<WideBits>(right));
        case ReduceOp::prod: return static_cast<Wide>(static_cast<WideBits>(left) * static_cast<WideBits>(right));
        case ReduceOp::min: return std::min(left, right);
        case ReduceOp::land: return left != 0 && right != 0;
        case ReduceOp::lor: return left != 0 || right != 0;
        case ReduceOp::lxor: return (left != 0) != (right != 0);
        case ReduceOp::band: return left & right;
        case ReduceOp::bor: return left | right;
        case ReduceOp::bxor: return left ^ right;
        default: return std::max(left, right);
    }
}

// A maximum that does not depend on the order of its arguments, even if one is not a number.
long double larger(long double left, long double right) { return std::isnan(left) || left > right ? left : right; }

Number combine_numbers(ReduceOp op, Number left, Number right) {
    switch (op) {
        case ReduceOp::sum:
        case ReduceOp::mean: return left + right;
        case ReduceOp::prod: return left.imag() == 0 && right.imag() == 0 ? left.real() * right.real() : left * right;
        case ReduceOp::min: return -larger(-left.real(), -right.real());
        case ReduceOp::land: return left != 0.0L && right != 0.0L ? 1 : 0;
        case ReduceOp::lor: return left != 0.0L || right != 0.0L ? 1 : 0;
        case ReduceOp::lxor: return (left != 0.0L) != (right != 0.0L) ? 1 : 0;
        default: return {larger(left.real(), right.real()), larger(left.imag(), right.imag())};
    }
}

template <typename T>
Precision precision() {
    using Limits = std::numeric_limits<T>;
    return {Limits::epsilon(), Limits::min(), Limits::max()};
}

}  // namespace

void store(Dtype dtype, Number value, std::byte* element) {
    if (!is_inexact(dtype)) return store_integer(dtype, static_cast<Wide>(value.real()), element);
    const Dtype part = real_part(dtype);
    store_real(part, value.real(), element);
    if (part != dtype) store_real(part, value.imag(), element + info(part).bytes);
}

Precision precision_of(Dtype dtype) {
    const Dtype part = real_part(dtype);
    if (part == Dtype::float32) return precision<float>();
    if (part == Dtype::float64) return precision<double>();
    if (part == Dtype::float128) return precision<long double>();
    const SmallFloat format = small_float(part);
    return {std::ldexp(1.0L, -format.fraction_bits), std::ldexp(1.0L, format.lowest_exponent()),
            format.decode(format.first_special() - 1)};
}

int64_t largest_whole_number(Dtype dtype) {
    constexpr long double plenty = 1e18L;
    if (dtype == Dtype::boolean) return 1;
    const long double largest =
        is_inexact(dtype) ? 2 / precision_of(dtype).epsilon : std::ldexp(1.0L, 8 * info(dtype).bytes - 1) - 1;
    return static_cast<int64_t>(std::min(largest, plenty));
}

void combine(ReduceOp op, Dtype dtype, const std::byte* in, std::byte* inout, int64_t elements) {
    const bool inexact = is_inexact(dtype);
    for (const int bytes = info(dtype).bytes; elements > 0; --elements, in += bytes, inout += bytes) {
        if (inexact) {
            store(dtype, combine_numbers(op, load_number(dtype, in), load_number(dtype, inout)), inout);
        } else {
            store_integer(dtype, combine_integers(op, load_integer(dtype, in), load_integer(dtype, inout)), inout);
        }
    }
}

void divide(Dtype dtype, std::byte* data, int64_t elements, int32_t divisor) {
    for (; elements > 0; --elements, data += info(dtype).bytes) {
        store(dtype, load_number(dtype, data) / static_cast<long double>(divisor), data);
    }
}

}  // namespace lockstep::replay
