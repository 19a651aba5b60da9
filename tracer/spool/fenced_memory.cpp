#include "spool/fenced_memory.hpp"

#include <sys/mman.h>

#include <cerrno>
#include <cstdint>

#include "spool/log.hpp"

namespace lockstep::spool {
namespace {

// A whole number of pages of any size. A large memcpy works on several at once.
constexpr size_t fence_bytes = 64 << 10;

size_t with_fences(size_t bytes) { return (bytes + fence_bytes - 1) / fence_bytes * fence_bytes + 2 * fence_bytes; }

}  // namespace

void* map_fenced(size_t bytes, size_t alignment) {
    const size_t spare = alignment > 1 ? with_fences(alignment) : 0;
    void* const reserved = mmap(nullptr, with_fences(bytes) + spare, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (reserved == MAP_FAILED) throw Failure{errno};
    const size_t before = -(reinterpret_cast<uintptr_t>(reserved) + fence_bytes) % alignment;
    char* const start = static_cast<char*>(reserved) + before;
    if (before > 0) munmap(reserved, before);
    if (spare > before) munmap(start + with_fences(bytes), spare - before);
    if (mprotect(start + fence_bytes, bytes, PROT_READ | PROT_WRITE) == 0) return start + fence_bytes;
    munmap(start, with_fences(bytes));
    throw Failure{ENOMEM};
}

void unmap_fenced(void* memory, size_t bytes) noexcept {
    if (memory != nullptr) munmap(static_cast<char*>(memory) - fence_bytes, with_fences(bytes));
}

}  // namespace lockstep::spool
