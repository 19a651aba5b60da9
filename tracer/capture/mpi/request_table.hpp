#pragma once

#include <mpi.h>

#include <memory>
#include <vector>

#include "capture/mpi/requests.hpp"

namespace lockstep::capture {

struct Request {
    const MPI_Request* place = nullptr;  // where the program got the handle
    bool persistent = false;
    bool active = false;
    uint64_t merged = 0;  // earlier messages that it also stands for
    std::unique_ptr<CollectiveRequest> collective;
    PendingMessage message;
    std::unique_ptr<PendingMessage> second_message;

    // Among those with its handle.
    Request* older = nullptr;
    Request* newer = nullptr;
};

// The requests by their handles. Those that are complete at once may share one. It allocates only when it grows.
class RequestTable {
public:
    struct Found {
        Request* request = nullptr;
        bool certain = true;  // no other request with the handle could be meant
    };

    // Among requests with one handle: the one from this place, else the oldest collective, else the oldest.
    [[nodiscard]] Found find(MPI_Request handle, const MPI_Request* place) {
        if (slots_.empty()) return {};
        const Slot& slot = slot_of(to_word(handle));
        if (slot.oldest == slot.newest) return {slot.oldest, slot.oldest == nullptr || slot.oldest->merged == 0};
        return choose(slot, place);
    }
    // A request with nothing in it, and the newest with its handle.
    [[nodiscard]] Request& add(MPI_Request handle, const MPI_Request* place) {
        if (spare_.empty()) [[unlikely]]
            grow();
        Request& request = *spare_.back();
        spare_.pop_back();
        Slot& slot = slot_of(to_word(handle));
        request.place = place;
        request.older = slot.newest;
        request.newer = nullptr;
        (slot.newest != nullptr ? slot.newest->newer : slot.oldest) = &request;
        slot.newest = &request;
        slot.handle = to_word(handle);
        return request;
    }
    void remove(MPI_Request handle, Request& request) {
        Slot& slot = slot_of(to_word(handle));
        (request.older != nullptr ? request.older->newer : slot.oldest) = request.newer;
        (request.newer != nullptr ? request.newer->older : slot.newest) = request.older;
        if (slot.oldest == nullptr) vacate(slot);
        request.collective.reset();
        request.message.forget();
        request.second_message.reset();
        spare_.push_back(&request);
    }
    // Null if there is none.
    [[nodiscard]] Request* newest(MPI_Request handle) {
        return slots_.empty() ? nullptr : slot_of(to_word(handle)).newest;
    }
    [[nodiscard]] size_t size() const { return requests_.size() - spare_.size(); }

private:
    struct Slot {
        Word handle = 0;
        Request* oldest = nullptr;  // null for a free slot
        Request* newest = nullptr;
    };

    [[nodiscard]] size_t home_of(Word handle) const { return (handle * 0x9e3779b97f4a7c15 >> 32) & mask_; }
    [[nodiscard]] Slot& slot_of(Word handle) {
        size_t index = home_of(handle);
        while (slots_[index].oldest != nullptr && slots_[index].handle != handle) index = (index + 1) & mask_;
        return slots_[index];
    }
    static Found choose(const Slot& slot, const MPI_Request* place);
    void grow();
    void vacate(Slot& slot);

    std::vector<Slot> slots_;  // a power of two, at most half of them used
    size_t mask_ = 0;
    std::vector<std::unique_ptr<Request>> requests_;
    std::vector<Request*> spare_;
};

}  // namespace lockstep::capture
