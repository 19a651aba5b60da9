#include "capture/payload/tile_loop.hpp"

namespace lockstep::capture {

TileSum sum_tile_with_avx2(const unsigned char* data, uint64_t bytes, uint64_t tile, FloatFormat format) {
    return sum_tile(data, bytes, tile, format);
}

}  // namespace lockstep::capture
