#pragma once

#include "capture/payload/arithmetic.hpp"

// Up to a tile at a time, in vectors. It is built once for every CPU and once for those with AVX2.
namespace lockstep::capture {

struct TileSum {
    uint64_t sum = 0;
    bool has_non_finite = false;
};

using SumTile = TileSum(const unsigned char* data, uint64_t bytes, uint64_t tile, FloatFormat format);
SumTile sum_tile_portably;
SumTile sum_tile_with_avx2;

}  // namespace lockstep::capture
