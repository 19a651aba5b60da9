#pragma once

#include <array>
#include <cstdint>

#include "capture/mpi/hook_table.hpp"

namespace lockstep::capture {

// Spares a thread's tight loops from asking the loader whether CUDA is there, and CUDA where their buffers lie. An
// address may be host memory now and device memory later, so an answer is relied on only once it has come many times in
// a row, and only for less time than it takes to load a driver or to map memory anew.
class DeviceMemo {
public:
    [[nodiscard]] bool lacks_driver(uint64_t ticks) { return ticks < no_driver_.holds_until || ask_loader(ticks); }
    [[nodiscard]] Device device_of(const void* address, uint64_t ticks) {
        const uintptr_t number = to_word(address) >> page_bits;
        Page& page = pages_[number * 0x9e3779b97f4a7c15 >> 60];
        return page.number == number && ticks < page.trust.holds_until ? page.device : ask_driver(page, address, ticks);
    }

private:
    static constexpr int page_bits = 12;

    struct Trust {
        uint64_t holds_until = 0;
        uint64_t equal_answers = 0;

        void note_answer(bool as_before, uint64_t ticks);
    };
    struct Page {
        uintptr_t number = 0;
        Device device;
        Trust trust;
    };

    bool ask_loader(uint64_t ticks);
    static Device ask_driver(Page& page, const void* address, uint64_t ticks);

    Trust no_driver_;
    std::array<Page, 16> pages_;
};

}  // namespace lockstep::capture
