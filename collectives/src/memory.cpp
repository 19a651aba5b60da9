#include "memory.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <string>
#include <vector>

#include "gpu.hpp"

namespace lockstep::collectives {
namespace {

constexpr int64_t alignment = 64;
constexpr int64_t most_idle_bytes = int64_t{24} << 20;

// The oldest comes first.
thread_local std::vector<Scratch::Block> idle_blocks;

// Any thread may drop the last reference, also one that has never used a GPU.
std::shared_ptr<void> allocate_with_cuda(Memory memory, int ordinal, int64_t bytes) {
    const auto release = [=](void* data) {
        try {
            const DeviceScope scope{ordinal};
            memory == Memory::pinned ? gpu().release_pinned(data) : gpu().release(data);
        } catch (const Error&) {
            // The device has failed or CUDA has shut down, and the memory went with it.
        }
    };
    const DeviceScope scope{ordinal};
    return {memory == Memory::pinned ? gpu().allocate_pinned(bytes) : gpu().allocate(bytes), release};
}

}  // namespace

std::shared_ptr<void> allocate_bytes(Memory memory, int ordinal, int64_t bytes) {
    bytes = (bytes / alignment + 1) * alignment;
    if (memory != Memory::host) return allocate_with_cuda(memory, ordinal, bytes);
    void* data = std::aligned_alloc(alignment, bytes);
    if (!data) throw Error{ErrorKind::out_of_memory, "cannot allocate " + std::to_string(bytes) + " bytes"};
    return {data, std::free};
}

Scratch::Scratch(Memory memory, int ordinal, int64_t bytes) {
    // Few sizes, so that a kept block is likely to fit.
    if (bytes <= most_idle_bytes) bytes = static_cast<int64_t>(std::bit_ceil(std::max<uint64_t>(bytes, 1 << 16)));
    const auto fitting = std::ranges::find_if(idle_blocks, [&](const Block& block) {
        return block.memory == memory && block.ordinal == ordinal && block.bytes == bytes;
    });
    if (fitting == idle_blocks.end()) {
        block_ = {allocate_bytes(memory, ordinal, bytes), bytes, memory, ordinal};
    } else {
        block_ = std::move(*fitting);
        idle_blocks.erase(fitting);
    }
}

Scratch::~Scratch() {
    if (!block_.data || block_.bytes > most_idle_bytes) return;
    idle_blocks.push_back(std::move(block_));
    int64_t idle_bytes = 0;
    for (const Block& block : idle_blocks) idle_bytes += block.bytes;
    while (idle_bytes > most_idle_bytes) {
        idle_bytes -= idle_blocks.front().bytes;
        idle_blocks.erase(idle_blocks.begin());
    }
}

}  // namespace lockstep::collectives
