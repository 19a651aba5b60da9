#include "capture/stacks/checked_memory.hpp"

#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

namespace lockstep::capture {

CheckedMemory::CheckedMemory() : pages_{std::make_unique_for_overwrite<Pages>()} { forget(); }

void CheckedMemory::forget() { std::ranges::fill(pages_->addresses, 0); }

bool CheckedMemory::read(uintptr_t address, void* bytes, size_t count) {
    for (size_t done = 0; done < count;) {
        const size_t within = (address + done) % page_bytes;
        const uintptr_t page = address + done - within;
        const size_t index = page / page_bytes % page_count;
        if (page == 0) return false;
        if (pages_->addresses[index] != page) {
            const iovec into{pages_->bytes[index], page_bytes};
            const iovec from{reinterpret_cast<void*>(page), page_bytes};
            // By the thread's id, since the main thread may have ended.
            if (syscall(SYS_process_vm_readv, syscall(SYS_gettid), &into, 1L, &from, 1L, 0L) < 0) return false;
            pages_->addresses[index] = page;
        }
        const size_t part = std::min(count - done, page_bytes - within);
        std::memcpy(static_cast<char*>(bytes) + done, pages_->bytes[index] + within, part);
        done += part;
    }
    return true;
}

std::string CheckedMemory::text(uintptr_t address, size_t most_bytes) {
    std::string text;
    for (Cursor letters{this, address}; text.size() < most_bytes;) {
        const char letter = letters.get<char>();
        if (letter == 0) break;
        text += letter;
    }
    return text;
}

}  // namespace lockstep::capture
