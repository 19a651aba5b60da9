#include "model/elements.hpp"

#include <charconv>
#include <cstring>

#include "model/small_float.hpp"

namespace lockstep {
namespace {

template <typename T>
T read(const std::byte* element) {
    T value;
    std::memcpy(&value, element, sizeof value);
    return value;
}

uint32_t small_bits(Dtype dtype, const std::byte* element) {
    return info(dtype).bytes == 1 ? read<uint8_t>(element) : read<uint16_t>(element);
}

long double load_real(Dtype dtype, const std::byte* element) {
    switch (dtype) {
        case Dtype::float32: return read<float>(element);
        case Dtype::float64: return read<double>(element);
        case Dtype::float128: return read<long double>(element);
        default: return small_float(dtype).decode(small_bits(dtype, element));
    }
}

template <typename Value, typename... Format>
std::string digits_of(Value value, Format... format) {
    char text[64];
    return {text, std::to_chars(text, text + sizeof text, value, format...).ptr};
}

// With an exponent where Python has one.
template <typename Real>
std::string shortest_text(Real value) {
    const bool plain = value == 0 || (std::fabs(value) >= Real(1e-4L) && std::fabs(value) < Real(1e16L));
    return digits_of(value, plain ? std::chars_format::fixed : std::chars_format::scientific);
}

std::string real_text(Dtype dtype, long double value) {
    if (std::isnan(value)) return "nan";
    if (dtype == Dtype::float128) return shortest_text(value);
    return dtype == Dtype::float64 ? shortest_text(static_cast<double>(value))
                                   : shortest_text(static_cast<float>(value));
}

std::string integer_text(WideInteger value) {
    constexpr int64_t group = 1'000'000'000'000'000'000;
    const auto low = static_cast<int64_t>(value % group);
    return value == low ? digits_of(low) : integer_text(value / group) + digits_of(group + std::abs(low)).substr(1);
}

template <typename Real>
Finiteness classify(Real value) {
    return std::isnan(value) ? Finiteness::nan : std::isinf(value) ? Finiteness::infinite : Finiteness::finite;
}

}  // namespace

Dtype real_part(Dtype dtype) {
    switch (dtype) {
        case Dtype::complex32: return Dtype::float16;
        case Dtype::complex64: return Dtype::float32;
        case Dtype::complex128: return Dtype::float64;
        case Dtype::complex256: return Dtype::float128;
        default: return dtype;
    }
}

Number load_number(Dtype dtype, const std::byte* element) {
    if (!is_inexact(dtype)) return static_cast<long double>(load_integer(dtype, element));
    const Dtype part = real_part(dtype);
    return {load_real(part, element), part == dtype ? 0 : load_real(part, element + info(part).bytes)};
}

WideInteger load_integer(Dtype dtype, const std::byte* element) {
    using Wide = WideInteger;
    const bool is_signed = info(dtype).kind == NumberKind::signed_integer;
    switch (info(dtype).bytes) {
        case 1: return is_signed ? Wide{read<int8_t>(element)} : Wide{read<uint8_t>(element)};
        case 2: return is_signed ? Wide{read<int16_t>(element)} : Wide{read<uint16_t>(element)};
        case 4: return is_signed ? Wide{read<int32_t>(element)} : Wide{read<uint32_t>(element)};
        case 8: return is_signed ? Wide{read<int64_t>(element)} : Wide{read<uint64_t>(element)};
        default: return read<Wide>(element);
    }
}

std::string element_text(Dtype dtype, const std::byte* element) {
    if (!is_inexact(dtype)) return integer_text(load_integer(dtype, element));
    const Number value = load_number(dtype, element);
    const Dtype part = real_part(dtype);
    if (part == dtype) return real_text(part, value.real());
    const std::string imaginary = real_text(part, value.imag());
    return real_text(part, value.real()) + (imaginary.starts_with('-') ? "" : "+") + imaginary + "j";
}

Finiteness finiteness_of(Dtype dtype, const std::byte* element) {
    const Dtype part = real_part(dtype);
    if (part != dtype) return std::max(finiteness_of(part, element), finiteness_of(part, element + info(part).bytes));
    if (dtype == Dtype::float32) return classify(read<float>(element));
    if (dtype == Dtype::float64) return classify(read<double>(element));
    if (dtype == Dtype::float128 || !is_inexact(dtype)) return Finiteness::finite;
    const SmallFloat format = small_float(dtype);
    const uint32_t bits = small_bits(dtype, element);
    return (bits & (format.sign() - 1)) < format.first_special() ? Finiteness::finite : classify(format.decode(bits));
}

bool same_element(Dtype dtype, const std::byte* one, const std::byte* other) {
    const Dtype part = real_part(dtype);
    if (part != Dtype::float128) return std::memcmp(one, other, info(dtype).bytes) == 0;
    const int next = info(part).bytes;
    return std::memcmp(one, other, long_double_bytes) == 0 &&
           (part == dtype || same_element(part, one + next, other + next));
}

}  // namespace lockstep
