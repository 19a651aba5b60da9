#pragma once

#include <mpi.h>

#include <vector>

#include "capture/mpi/request.hpp"

namespace lockstep::capture {

// The requests by their handles. Those that are complete at once may share one. It allocates only when it grows.
class RequestTable {
public:
    // The requests with one handle. A reference holds until the next change.
    struct alignas(32) Slot {
        Word handle = 0;
        Request* oldest = nullptr;  // null for a free slot
        Request* newest = nullptr;
    };
    struct Found {
        Request* request = nullptr;
        bool certain = true;  // no other request with the handle could be meant
    };

    [[nodiscard]] Slot& slot_of(MPI_Request handle) { return slot_at(to_word(handle)); }
    // The one from this place, else the oldest collective, else the oldest.
    [[nodiscard]] static Found find(const Slot& slot, const MPI_Request* place) {
        if (slot.oldest == slot.newest) [[likely]]
            return {slot.oldest, slot.oldest == nullptr || slot.oldest->merged == 0};
        return choose(slot, place);
    }
    [[nodiscard]] Found find(MPI_Request handle, const MPI_Request* place) { return find(slot_of(handle), place); }

    // Before the slot for a new request is looked up.
    void make_room() {
        if (2 * size_ >= mask_) [[unlikely]]
            grow();
    }
    void add(Slot& slot, MPI_Request handle, Request& request) {
        request.older = slot.newest;
        request.newer = nullptr;
        (slot.newest != nullptr ? slot.newest->newer : slot.oldest) = &request;
        slot.newest = &request;
        slot.handle = to_word(handle);
        ++size_;
    }
    void remove(Slot& slot, const Request& request) {
        (request.older != nullptr ? request.older->newer : slot.oldest) = request.newer;
        (request.newer != nullptr ? request.newer->older : slot.newest) = request.older;
        --size_;
        const auto index = static_cast<size_t>(&slot - slots_);
        if (slot.oldest == nullptr && slots_[(index + 1) & mask_].oldest != nullptr) [[unlikely]]
            close_hole(index);
    }
    [[nodiscard]] size_t size() const { return size_; }

private:
    [[nodiscard]] size_t home_of(Word handle) const { return (handle * 0x9e3779b97f4a7c15 >> 32) & mask_; }
    [[nodiscard]] Slot& slot_at(Word handle) {
        size_t index = home_of(handle);
        while (slots_[index].handle != handle && slots_[index].oldest != nullptr)
            [[unlikely]] index = (index + 1) & mask_;
        return slots_[index];
    }
    [[gnu::cold]] static Found choose(const Slot& slot, const MPI_Request* place);
    void grow();
    void close_hole(size_t hole);

    Slot only_slot_;
    std::vector<Slot> grown_slots_;
    Slot* slots_ = &only_slot_;  // a power of two, at most half of them used
    size_t mask_ = 0;
    size_t size_ = 0;
};

}  // namespace lockstep::capture
