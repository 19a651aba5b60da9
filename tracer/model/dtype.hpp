#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <string_view>

namespace lockstep {

// Element types by representation, so MPI_LONG, MPI_INT64_T and MPI_INTEGER8 are all int64.
enum class Dtype : uint8_t {
    unknown,
    boolean,
    int8,
    int16,
    int32,
    int64,
    int128,
    uint8,
    uint16,
    uint32,
    uint64,
    float8_e4m3,
    float8_e5m2,
    float16,
    bfloat16,
    float32,
    float64,
    float128,
    complex32,
    complex64,
    complex128,
    complex256,
    byte,
    packed,
    mixed,  // several types in one datatype
};
constexpr Dtype last_of(Dtype) { return Dtype::mixed; }

enum class NumberKind : uint8_t { none, boolean, signed_integer, unsigned_integer, floating, complex };

struct DtypeInfo {
    std::string_view name;
    int bytes;
    NumberKind kind;
};

inline constexpr DtypeInfo dtype_table[] = {
    {"unknown", 1, NumberKind::none},
    {"bool", 1, NumberKind::boolean},
    {"int8", 1, NumberKind::signed_integer},
    {"int16", 2, NumberKind::signed_integer},
    {"int32", 4, NumberKind::signed_integer},
    {"int64", 8, NumberKind::signed_integer},
    {"int128", 16, NumberKind::signed_integer},
    {"uint8", 1, NumberKind::unsigned_integer},
    {"uint16", 2, NumberKind::unsigned_integer},
    {"uint32", 4, NumberKind::unsigned_integer},
    {"uint64", 8, NumberKind::unsigned_integer},
    {"float8_e4m3fn", 1, NumberKind::floating},
    {"float8_e5m2", 1, NumberKind::floating},
    {"float16", 2, NumberKind::floating},
    {"bfloat16", 2, NumberKind::floating},
    {"float32", 4, NumberKind::floating},
    {"float64", 8, NumberKind::floating},
    {"float128", 16, NumberKind::floating},
    {"complex32", 4, NumberKind::complex},
    {"complex64", 8, NumberKind::complex},
    {"complex128", 16, NumberKind::complex},
    {"complex256", 32, NumberKind::complex},
    {"byte", 1, NumberKind::none},
    {"packed", 1, NumberKind::none},
    {"struct", 1, NumberKind::none},
};
inline constexpr size_t dtype_count = std::size(dtype_table);
static_assert(dtype_count == static_cast<size_t>(last_of(Dtype{})) + 1, "every Dtype needs a row");

[[nodiscard]] constexpr const DtypeInfo& info(Dtype dtype) { return dtype_table[static_cast<size_t>(dtype)]; }

// As SQL and JSON give it. NumPy has no untyped bytes, and calls records "void".
[[nodiscard]] constexpr std::string_view numpy_name(Dtype dtype) {
    if (dtype == Dtype::byte || dtype == Dtype::packed) return "uint8";
    return dtype == Dtype::mixed ? "void" : info(dtype).name;
}

[[nodiscard]] constexpr std::optional<Dtype> dtype_named(std::string_view name) {
    for (size_t row = 0; row < dtype_count; ++row) {
        if (dtype_table[row].name == name) return static_cast<Dtype>(row);
    }
    return std::nullopt;
}

}  // namespace lockstep
