#include "capture/front/native_stack.hpp"

#include <unwind.h>

#include <array>

#include "capture/front/python_frames.hpp"
#include "capture/front/python_layout.hpp"

namespace lockstep::capture {
namespace {

constexpr size_t most_frames = 256;

// It takes no memory, because nothing may be thrown through the unwinder.
struct Walk {
    const void* first = nullptr;
    const PythonInterpreter* python = nullptr;  // null unless the thread has Python frames
    bool begun = false;
    bool from_python = false;
    const uintptr_t* callee_bottom = nullptr;
    size_t count = 0;
    std::array<ReturnSlot, most_frames>& slots;
};

// The upper bits may hold a signature.
uintptr_t address_in(uintptr_t word) { return word & ((uintptr_t{1} << 48) - 1); }

// Looks in the frame of the function that was called, which lies between these two.
const uintptr_t* slot_of(uintptr_t address, [[maybe_unused]] const uintptr_t* bottom, const uintptr_t* top) {
#if defined(__x86_64__)
    bottom = top - 1;
#endif
    for (const uintptr_t* slot = bottom; slot < top; ++slot) {
        if (address_in(*slot) == address) return slot;
    }
    return nullptr;
}

_Unwind_Reason_Code visit_frame(_Unwind_Context* frame, void* walk_pointer) {
    Walk& walk = *static_cast<Walk*>(walk_pointer);
    int interrupted = 0;
    const uintptr_t address = _Unwind_GetIPInfo(frame, &interrupted);
    const auto* const callee_top = reinterpret_cast<const uintptr_t*>(_Unwind_GetCFA(frame));
    const uintptr_t* const callee_bottom = walk.callee_bottom;
    walk.callee_bottom = callee_top;
    if (walk.begun) {
        // What a signal interrupted did not make the call.
        const uintptr_t* const slot =
            address != 0 && interrupted == 0 ? slot_of(address, callee_bottom, callee_top) : nullptr;
        if (slot == nullptr) return _URC_END_OF_STACK;
        walk.slots[walk.count++] = {slot, *slot};
    }
    walk.begun = walk.begun || address == reinterpret_cast<uintptr_t>(walk.first);
    walk.from_python =
        walk.begun && walk.python != nullptr && walk.python->contains(reinterpret_cast<const void*>(address));
    return walk.from_python || walk.count == most_frames ? _URC_END_OF_STACK : _URC_NO_REASON;
}

}  // namespace

NativeStack unwind_from(const void* return_address) {
    if (return_address == nullptr) return {};
    std::array<ReturnSlot, most_frames> slots;
    Walk walk{
        .first = return_address, .python = own_python_key() != 0 ? python_interpreter() : nullptr, .slots = slots};
    _Unwind_Backtrace(visit_frame, &walk);
    NativeStack stack{{return_address}, {slots.begin(), slots.begin() + walk.count}, walk.from_python};
    for (const ReturnSlot& slot : stack.slots) {
        stack.return_addresses.push_back(reinterpret_cast<const void*>(address_in(slot.word)));
    }
    if (stack.from_python) stack.return_addresses.pop_back();
    return stack;
}

}  // namespace lockstep::capture
