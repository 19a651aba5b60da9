#include "capture/mpi/request_table.hpp"

#include <algorithm>

namespace lockstep::capture {

// Programs wait for their requests from the first on, or from the last, so only the two ends are looked at.
RequestTable::Found RequestTable::choose(const Slot& slot, const MPI_Request* place) {
    constexpr int most_tries = 16;
    Request* best = slot.oldest;
    Request* from_oldest = slot.oldest;
    Request* from_newest = slot.newest;
    for (int tries = 0; tries < most_tries && from_oldest != nullptr; ++tries) {
        for (Request* const request : {from_oldest, from_newest}) {
            if (request->place == place) return {request, request->merged == 0};
        }
        if (from_oldest->is_collective && !best->is_collective) best = from_oldest;
        from_oldest = from_oldest->newer;
        from_newest = from_newest->older;
    }
    return {best, false};
}

void RequestTable::grow() {
    const size_t count = std::max<size_t>(256, 2 * grown_slots_.size());
    const std::vector<Slot> old = std::exchange(grown_slots_, std::vector<Slot>(count));
    slots_ = grown_slots_.data();
    mask_ = count - 1;
    for (const Slot& slot : old) {
        if (slot.oldest != nullptr) slot_at(slot.handle) = slot;
    }
}

// Later slots of the run move up, so that no search stops short of them.
void RequestTable::close_hole(size_t hole) {
    for (size_t next = (hole + 1) & mask_; slots_[next].oldest != nullptr; next = (next + 1) & mask_) {
        if (((next - home_of(slots_[next].handle)) & mask_) < ((next - hole) & mask_)) continue;
        slots_[hole] = std::exchange(slots_[next], {});
        hole = next;
    }
}

}  // namespace lockstep::capture
