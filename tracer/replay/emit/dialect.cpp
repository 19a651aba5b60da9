#include "replay/emit/dialect.hpp"

namespace lockstep::replay {

DtypeCode dtype_code(Dtype dtype) {
    switch (dtype) {
        case Dtype::boolean: return {"C_BOOL", "_Bool", "bool"};
        case Dtype::int8: return {"SIGNED_CHAR", "signed char", "int8"};
        case Dtype::int16:
        case Dtype::bfloat16: return {"SHORT", "short", "int16"};
        case Dtype::int32: return {"INT", "int", "int32"};
        case Dtype::int64: return {"LONG", "long", "int64"};
        case Dtype::uint8:
        case Dtype::float8_e4m3:
        case Dtype::float8_e5m2: return {"UNSIGNED_CHAR", "unsigned char", "uint8"};
        case Dtype::uint16:
        case Dtype::float16: return {"UNSIGNED_SHORT", "unsigned short", "uint16"};
        case Dtype::uint32:
        case Dtype::complex32: return {"UNSIGNED", "unsigned", "uint32"};
        case Dtype::uint64: return {"UNSIGNED_LONG", "unsigned long", "uint64"};
        case Dtype::float32: return {"FLOAT", "float", "float32"};
        case Dtype::float64: return {"DOUBLE", "double", "float64"};
        case Dtype::int128:
        case Dtype::float128: return {"LONG_DOUBLE", "long double", "longdouble"};
        case Dtype::complex64: return {"C_FLOAT_COMPLEX", "float _Complex", "complex64"};
        case Dtype::complex128: return {"C_DOUBLE_COMPLEX", "double _Complex", "complex128"};
        case Dtype::complex256: return {"C_LONG_DOUBLE_COMPLEX", "long double _Complex", "clongdouble"};
        case Dtype::packed: return {"PACKED", "unsigned char", "uint8"};
        default: return {"BYTE", "unsigned char", "uint8"};
    }
}

std::string joined(const Lines& items, std::string_view separator) {
    std::string text;
    for (const std::string& item : items) text.append(&item == items.data() ? "" : separator).append(item);
    return text;
}

std::string indented(const Lines& lines) {
    std::string text;
    for (const std::string& line : lines) text += line.empty() ? "\n" : "    " + line + "\n";
    return text;
}

}  // namespace lockstep::replay
