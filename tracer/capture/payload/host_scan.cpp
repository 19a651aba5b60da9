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
