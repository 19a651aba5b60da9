#pragma once

#include <complex>
#include <cstddef>
#include <string>

#include "model/dtype.hpp"

// Reads single elements of any dtype, which need not be aligned. Untyped bytes read as uint8.
namespace lockstep {

// Holds any floating-point element, and any integer of up to 64 bits, exactly.
using Number = std::complex<long double>;
__extension__ using WideInteger = __int128;

[[nodiscard]] constexpr bool is_inexact(Dtype dtype) {
    return info(dtype).kind == NumberKind::floating || info(dtype).kind == NumberKind::complex;
}
// The type of a complex number's two parts; any other type itself.
[[nodiscard]] Dtype real_part(Dtype dtype);

[[nodiscard]] Number load_number(Dtype dtype, const std::byte* element);
// For a dtype that is not inexact.
[[nodiscard]] WideInteger load_integer(Dtype dtype, const std::byte* element);
// The shortest that reads back as the same number: "77", "0.1", "1e+20", "nan", "1-2j".
[[nodiscard]] std::string element_text(Dtype dtype, const std::byte* element);

// A complex number is not a number if either part is not, and else infinite if either is. Sixteen bytes may be C's long
// double or Fortran's quadruple precision, so they always count as finite.
enum class Finiteness : uint8_t { finite, infinite, nan };
[[nodiscard]] Finiteness finiteness_of(Dtype dtype, const std::byte* element);

// Bit for bit, apart from a long double's padding.
[[nodiscard]] bool same_element(Dtype dtype, const std::byte* one, const std::byte* other);
// Of the 16 bytes of a float128: x87's ten come with six of padding.
inline constexpr size_t long_double_bytes = __LDBL_MANT_DIG__ == 64 ? 10 : sizeof(long double);

}  // namespace lockstep
