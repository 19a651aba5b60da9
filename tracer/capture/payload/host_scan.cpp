#include "capture/payload/host_scan.hpp"

#include <algorithm>
#include <cstring>

#include "capture/payload/tiles.hpp"

namespace lockstep::capture {
namespace {

SumTile& fastest_sum() {
#ifdef __x86_64__
    static const bool has_avx2 = __builtin_cpu_supports("avx2");
    if (has_avx2) return sum_tile_with_avx2;
#endif
    return sum_tile_portably;
}

template <typename Bits, size_t parts>
int64_t count_elements(const std::byte* data, size_t elements, Bits exponent) {
    const auto is_non_finite = [&](size_t element) {
        Bits bits[parts];
        std::memcpy(bits, data + element * sizeof bits, sizeof bits);
        return ((bits[0] & exponent) == exponent) | ((bits[parts - 1] & exponent) == exponent);
    };
    // A loop of a constant length gets vector instructions.
    constexpr size_t at_once = 256;
    int64_t count = 0;
    size_t next = 0;
    for (; next + at_once <= elements; next += at_once) {
        Bits found = 0;
        for (size_t element = 0; element < at_once; ++element) found += is_non_finite(next + element);
        count += found;
    }
    for (; next < elements; ++next) count += is_non_finite(next);
    return count;
}

template <typename Bits>
int64_t count_among(std::span<const std::byte> data, size_t element_bytes, uint64_t exponents) {
    const auto count = element_bytes == sizeof(Bits) ? &count_elements<Bits, 1> : &count_elements<Bits, 2>;
    return count(data.data(), data.size() / element_bytes, static_cast<Bits>(exponents));
}

}  // namespace

FloatFormat format_of(Dtype dtype) {
    switch (dtype) {
        case Dtype::float16:
        case Dtype::complex32: return {2, 0x7c007c007c007c00};
        case Dtype::bfloat16: return {2, 0x7f807f807f807f80};
        case Dtype::float32:
        case Dtype::complex64: return {4, 0x7f8000007f800000};
        case Dtype::float64:
        case Dtype::complex128: return {8, 0x7ff0000000000000};
        // 16 bytes may be C's long double or Fortran's quadruple precision, and nothing here tells which.
        default: return {};
    }
}

Scan scan_on_host(std::span<const std::byte> data, FloatFormat format, uint64_t first_tile) {
    SumTile& sum_tile = fastest_sum();
    Scan scan;
    for (uint64_t offset = 0; offset < data.size(); offset += tile_bytes) {
        const auto* const start = reinterpret_cast<const unsigned char*>(&data[offset]);
        const uint64_t bytes = std::min(data.size() - offset, tile_bytes);
        const uint64_t tile = first_tile + offset / tile_bytes;
        const TileSum quick = sum_tile(start, bytes, tile, format);
        const bool has_news = quick.has_non_finite && (scan.first_nan == nowhere || scan.first_infinity == nowhere);
        scan.add(has_news ? scan_strands(start, bytes, format, 0, 1, tile) : Scan{quick.sum});
    }
    return scan;
}

int64_t count_non_finite(std::span<const std::byte> data, Dtype dtype) {
    const auto [bytes, exponents] = format_of(dtype);
    switch (bytes) {
        case 2: return count_among<uint16_t>(data, info(dtype).bytes, exponents);
        case 4: return count_among<uint32_t>(data, info(dtype).bytes, exponents);
        case 8: return count_among<uint64_t>(data, info(dtype).bytes, exponents);
        default: return 0;
    }
}

void PieceScanner::add(std::span<const std::byte> piece) {
    while (!piece.empty()) {
        const size_t taken = std::min(piece.size(), sizeof tile_ - held_);
        std::memcpy(tile_ + held_, piece.data(), taken);
        piece = piece.subspan(taken);
        held_ = (held_ + taken) % sizeof tile_;
        if (held_ == 0) scan_.add(scan_on_host(tile_, format_, tiles_++));
    }
}

Scan PieceScanner::finish() {
    scan_.add(scan_on_host({tile_, held_}, format_, tiles_));
    return scan_;
}

}  // namespace lockstep::capture
