#include "replay/executor/memory.hpp"

#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "model/error.hpp"
#include "model/text.hpp"
#include "replay/values/inputs.hpp"

namespace lockstep::replay {
namespace {

// Smaller buffers come from the heap, which is faster.
constexpr size_t least_mapped_bytes = 1 << 20;

int64_t count_and_clear(std::span<std::byte> zone) {
    const bool clean =
        zone.empty() || (zone[0] == untouched && std::memcmp(zone.data(), zone.data() + 1, zone.size() - 1) == 0);
    if (clean) return 0;
    const int64_t written = std::ssize(zone) - std::ranges::count(zone, untouched);
    std::ranges::fill(zone, untouched);
    return written;
}

}  // namespace

GuardedBuffer::GuardedBuffer(Footprint footprint, int64_t guard_bytes) : footprint_{footprint} {
    // The elements keep the alignment that their offsets imply.
    constexpr int64_t alignment = 64;
    guard_bytes_ = guard_bytes / alignment * alignment + (footprint.span.lower & (alignment - 1));
    const size_t size = footprint.span.extent + 2 * guard_bytes_;
    void* const memory = size < least_mapped_bytes ? std::malloc(size)
                                                   : mmap(nullptr, size, PROT_READ | PROT_WRITE,
                                                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == nullptr || memory == MAP_FAILED) {
        throw Error{fmt::format("cannot allocate a buffer of {}", bytes_text(footprint.span.extent))};
    }
    all_ = {static_cast<std::byte*>(memory), size};
    std::ranges::fill(sparse() ? all_.first(guard_bytes_) : all_, untouched);
    std::ranges::fill(all_.last(guard_bytes_), untouched);
}

GuardedBuffer::~GuardedBuffer() {
    if (all_.size() < least_mapped_bytes) {
        std::free(all_.data());
    } else {
        munmap(all_.data(), all_.size());
    }
}

void GuardedBuffer::clear(const Layout& layout) const {
    layout.for_each_run([this](int64_t offset, Dtype dtype, int64_t count) {
        std::fill_n(origin() + offset, count * info(dtype).bytes, untouched);
    });
}

std::string GuardedBuffer::find_stray_writes() const {
    const int64_t before = count_and_clear(all_.first(guard_bytes_));
    const int64_t after = count_and_clear(all_.last(guard_bytes_));
    const int64_t within = sparse() ? 0 : count_and_clear(all_.subspan(guard_bytes_, footprint_.span.extent));
    if (after > 0) return fmt::format("{} bytes were written past the end of a buffer", after);
    if (before > 0) return fmt::format("{} bytes were written before the start of a buffer", before);
    return within > 0 ? fmt::format("{} bytes were written between the elements of a buffer", within) : "";
}

void GuardedBuffer::fence_off_negative_offsets(bool fenced) const {
    if (all_.size() < least_mapped_bytes || footprint_.span.lower >= 0) return;
    const int64_t page = sysconf(_SC_PAGESIZE);
    const int64_t below = std::min(guard_bytes_ - footprint_.span.lower, std::ssize(all_)) / page * page;
    mprotect(all_.data(), below, fenced ? PROT_NONE : PROT_READ | PROT_WRITE);
}

}  // namespace lockstep::replay
