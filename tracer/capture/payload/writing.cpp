#include "capture/payload/writing.hpp"

#include <cstring>

#include "capture/payload/blocks.hpp"

namespace lockstep::capture {

bool write_region(const Region& region, std::span<const std::byte> data) {
    const std::optional<std::vector<Block>> blocks = blocks_of(region, region.address);
    if (!blocks) return false;
    int64_t total = 0;
    for (const Block& block : *blocks) total += block.bytes();
    const Memory memory = region.buffer->device.memory;
    if (total != std::ssize(data) || (total > 0 && memory != Memory::host && memory != Memory::pinned)) return false;

    for (const Block& block : *blocks) {
        const auto write = [&](int64_t offset, int64_t bytes) {
            std::memcpy(const_cast<std::byte*>(block.at(offset)), data.data(), bytes);
            data = data.subspan(bytes);
        };
        if (block.bytes() == 0) continue;
        if (block.type->dense) {
            write(0, block.bytes());
            continue;
        }
        for_each_run(*block.type, block.count, [&](int64_t offset, Dtype dtype, int64_t elements) {
            write(offset, elements * info(dtype).bytes);
        });
    }
    return true;
}

}  // namespace lockstep::capture
