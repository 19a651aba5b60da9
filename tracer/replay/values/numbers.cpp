#include "replay/values/numbers.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

namespace lockstep::replay {
namespace {

__extension__ using Wide = __int128;
__extension__ using WideBits = unsigned __int128;

template <typename T>
T read(const std::byte* element) {
    T value;
    std::memcpy(&value, element, sizeof value);
    return value;
}

template <typename T>
void write(T value, std::byte* element, size_t bytes = sizeof(T)) {
    std::memcpy(element, &value, bytes);
}

// The type of a complex number's two parts; any other type itself.
Dtype real_part(Dtype dtype) {
    switch (dtype) {
        case Dtype::complex32: return Dtype::float16;
        case Dtype::complex64: return Dtype::float32;
        case Dtype::complex128: return Dtype::float64;
        case Dtype::complex256: return Dtype::float128;
        default: return dtype;
    }
}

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

SmallFloat small_float(Dtype dtype) {
    switch (dtype) {
        case Dtype::float8_e4m3: return {4, 3, false};
        case Dtype::float8_e5m2: return {5, 2};
        case Dtype::bfloat16: return {8, 7};
        default: return {5, 10};
    }
}

long double load_real(Dtype dtype, const std::byte* element) {
    switch (dtype) {
        case Dtype::float32: return read<float>(element);
        case Dtype::float64: return read<double>(element);
        case Dtype::float128: return read<long double>(element);
        default:
            return small_float(dtype).decode(info(dtype).bytes == 1 ? read<uint8_t>(element) : read<uint16_t>(element));
    }
}

void store_real(Dtype dtype, long double value, std::byte* element) {
    // x87's ten bytes come with six of padding, which must not be left to chance.
    constexpr size_t long_double_bytes = std::numeric_limits<long double>::digits == 64 ? 10 : sizeof(long double);
    switch (dtype) {
        case Dtype::float32: return write(static_cast<float>(value), element);
        case Dtype::float64: return write(static_cast<double>(value), element);
        case Dtype::float128:
            std::memset(element, 0, info(dtype).bytes);
            return write(value, element, long_double_bytes);
        default: return write(small_float(dtype).encode(value), element, info(dtype).bytes);
    }
}

Wide load_integer(Dtype dtype, const std::byte* element) {
    const bool is_signed = info(dtype).kind == NumberKind::signed_integer;
    switch (info(dtype).bytes) {
        case 1: return is_signed ? Wide{read<int8_t>(element)} : Wide{read<uint8_t>(element)};
        case 2: return is_signed ? Wide{read<int16_t>(element)} : Wide{read<uint16_t>(element)};
        case 4: return is_signed ? Wide{read<int32_t>(element)} : Wide{read<uint32_t>(element)};
        case 8: return is_signed ? Wide{read<int64_t>(element)} : Wide{read<uint64_t>(element)};
        default: return read<Wide>(element);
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

std::string real_text(Dtype dtype, long double value) {
    if (dtype == Dtype::float128) return fmt::format("{}", value);
    return dtype == Dtype::float64 ? fmt::format("{}", static_cast<double>(value))
                                   : fmt::format("{}", static_cast<float>(value));
}

template <typename T>
Precision precision() {
    using Limits = std::numeric_limits<T>;
    return {Limits::epsilon(), Limits::min(), Limits::max()};
}

}  // namespace

bool is_inexact(Dtype dtype) {
    return info(dtype).kind == NumberKind::floating || info(dtype).kind == NumberKind::complex;
}

Number load(Dtype dtype, const std::byte* element) {
    if (!is_inexact(dtype)) return static_cast<long double>(load_integer(dtype, element));
    const Dtype part = real_part(dtype);
    return {load_real(part, element), part == dtype ? 0 : load_real(part, element + info(part).bytes)};
}

void store(Dtype dtype, Number value, std::byte* element) {
    if (!is_inexact(dtype)) return store_integer(dtype, static_cast<Wide>(value.real()), element);
    const Dtype part = real_part(dtype);
    store_real(part, value.real(), element);
    if (part != dtype) store_real(part, value.imag(), element + info(part).bytes);
}

std::string element_text(Dtype dtype, const std::byte* element) {
    if (!is_inexact(dtype)) return fmt::format("{}", load_integer(dtype, element));
    const Number value = load(dtype, element);
    const Dtype part = real_part(dtype);
    if (part == dtype) return real_text(part, value.real());
    return real_text(part, value.real()) + (std::signbit(value.imag()) ? "" : "+") + real_text(part, value.imag()) +
           "j";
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
            store(dtype, combine_numbers(op, load(dtype, in), load(dtype, inout)), inout);
        } else {
            store_integer(dtype, combine_integers(op, load_integer(dtype, in), load_integer(dtype, inout)), inout);
        }
    }
}

void divide(Dtype dtype, std::byte* data, int64_t elements, int32_t divisor) {
    for (; elements > 0; --elements, data += info(dtype).bytes) {
        store(dtype, load(dtype, data) / static_cast<long double>(divisor), data);
    }
}

}  // namespace lockstep::replay
