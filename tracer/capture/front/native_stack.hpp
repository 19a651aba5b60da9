#pragma once

#include <cstdint>
#include <vector>

namespace lockstep::capture {

// Where a return address lies on the stack, and what was there.
struct ReturnSlot {
    const uintptr_t* place = nullptr;
    uintptr_t word = 0;

    bool operator==(const ReturnSlot&) const = default;
};

struct NativeStack {
    std::vector<const void*> return_addresses;  // innermost first
    std::vector<ReturnSlot> slots;              // one for each but the first, and one for the interpreter's
    bool from_python = false;                   // it ends where the interpreter called it
};

// Unwinds the calling thread, from the frame with this return address outwards. This is slow.
[[nodiscard]] NativeStack unwind_from(const void* return_address);

}  // namespace lockstep::capture
