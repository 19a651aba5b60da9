#pragma once

#include <cstddef>
#include <span>

#include "capture/payload/arithmetic.hpp"
#include "model/dtype.hpp"

namespace lockstep::capture {

[[nodiscard]] FloatFormat format_of(Dtype dtype);

// The data may be the rest of a block, from its tile `first_tile` on.
[[nodiscard]] Scan scan_on_host(std::span<const std::byte> data, FloatFormat format, uint64_t first_tile = 0);

// The elements in which scan_on_host finds a NaN or an infinity.
[[nodiscard]] int64_t count_non_finite(std::span<const std::byte> data, Dtype dtype);

// As scan_on_host, for data that comes in pieces.
class PieceScanner {
public:
    explicit PieceScanner(FloatFormat format) : format_{format} {}

    void add(std::span<const std::byte> piece);
    [[nodiscard]] Scan finish();

private:
    FloatFormat format_;
    Scan scan_;
    uint64_t tiles_ = 0;
    size_t held_ = 0;
    std::byte tile_[tile_bytes];
};

}  // namespace lockstep::capture
