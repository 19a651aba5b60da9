#include "capture/mpi/footprints.hpp"

#include <algorithm>
#include <array>
#include <span>

#include "capture/front/optional_lock.hpp"
#include "capture/mpi/threads.hpp"

namespace lockstep::capture {
namespace {

struct Footprint {
    const void* owner = nullptr;
    ByteRange read;
    ByteRange written;
};

constinit LightMutex mutex;
// The latest. With thousands of unfinished calls, comparing each with all would take quadratic time.
constinit std::array<Footprint, 256> room;

[[gnu::always_inline]] inline OptionalLock lock() { return {mutex, threads_call.load(std::memory_order_relaxed)}; }

std::span<Footprint> footprints() { return {room.data(), footprint_count.load(std::memory_order_relaxed)}; }

void erase(Footprint& footprint) {
    const size_t count = footprints().size() - 1;
    if (&footprint != &room[count]) std::copy(&footprint + 1, room.data() + count + 1, &footprint);
    footprint_count.store(count, std::memory_order_relaxed);
}

}  // namespace

void add_footprint(const void* owner, const Description& call, Addresses at) {
    const ByteRange read = call.input.certain_range(at);
    const ByteRange written = call.output.certain_range(at);
    if (read.empty() && written.empty()) return;
    const OptionalLock locked = lock();
    if (footprints().size() == room.size()) erase(room.front());
    const size_t count = footprints().size();
    room[count] = {owner, read, written};
    footprint_count.store(count + 1, std::memory_order_relaxed);
}

void remove_footprint(const void* owner) {
    const OptionalLock locked = lock();
    for (Footprint& footprint : footprints()) {
        if (footprint.owner == owner) return erase(footprint);
    }
}

bool overlaps_a_footprint(const Description& call, Addresses at) {
    const ByteRange read = call.input.certain_range(at);
    const ByteRange written = call.output.certain_range(at);
    const OptionalLock locked = lock();
    return std::ranges::any_of(footprints(), [&](const Footprint& other) {
        return written.overlaps(other.read) || written.overlaps(other.written) || read.overlaps(other.written);
    });
}

}  // namespace lockstep::capture
