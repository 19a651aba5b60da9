#include "capture/payload/blocks.hpp"

#include <algorithm>

namespace lockstep::capture {

std::optional<std::vector<Block>> blocks_of(const Region& region, const void* base) {
    const Buffer& buffer = *region.buffer;
    std::vector<Block> blocks(buffer.blocks ? buffer.blocks->peers() : std::max(region.peers, 1));
    int64_t adjoining = 0;
    for (size_t peer = 0; peer < blocks.size(); ++peer) {
        const PeerBlock given = buffer.block_for(static_cast<int32_t>(peer));
        if (given.count == 0) continue;
        if (given.count < 0 || !given.type || !given.type->layout_known) return std::nullopt;
        const int64_t extent = given.type->bounds.extent;
        int64_t offset = adjoining;
        int64_t span = 0;
        const bool displaced = buffer.blocks && !region.blocks_adjoin;
        if ((displaced && __builtin_mul_overflow(given.displacement, buffer.type ? extent : 1, &offset)) ||
            __builtin_mul_overflow(given.count, given.type->signature.bytes, &span) ||
            __builtin_mul_overflow(given.count, extent, &span) || __builtin_add_overflow(offset, span, &adjoining)) {
            return std::nullopt;
        }
        blocks[peer] = {reinterpret_cast<uintptr_t>(base) + offset, given.type.get(), given.count};
    }
    return blocks;
}

}  // namespace lockstep::capture
