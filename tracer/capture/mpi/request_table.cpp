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
        if (from_oldest->collective && !best->collective) best = from_oldest;
        from_oldest = from_oldest->newer;
        from_newest = from_newest->older;
    }
    return {best, false};
}

void RequestTable::grow() {
    requests_.push_back(std::make_unique<Request>());
    spare_.reserve(requests_.capacity());
    spare_.push_back(requests_.back().get());
    if (2 * requests_.size() <= slots_.size()) return;
    const std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(std::max<size_t>(256, 2 * slots_.size())));
    mask_ = slots_.size() - 1;
    for (const Slot& slot : old) {
        if (slot.oldest != nullptr) slot_of(slot.handle) = slot;
    }
}

// Later slots of the run move up, so that no search stops short of them.
void RequestTable::vacate(Slot& slot) {
    auto hole = static_cast<size_t>(&slot - slots_.data());
    for (size_t next = (hole + 1) & mask_; slots_[next].oldest != nullptr; next = (next + 1) & mask_) {
        if (((next - home_of(slots_[next].handle)) & mask_) < ((next - hole) & mask_)) continue;
        slots_[hole] = std::exchange(slots_[next], {});
        hole = next;
    }
}

}  // namespace lockstep::capture
