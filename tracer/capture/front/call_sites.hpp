#pragma once

#include <array>
#include <cstdint>
#include <unordered_map>
#include <vector>

#include "capture/front/native_stack.hpp"
#include "spool/call_site.hpp"

namespace lockstep::capture {

// One thread's call sites, each with its whole stack, and each made once.
//
// A stack is unwound the first time only. A later call from the same return address and the same depth has the same
// stack if the words that held its return addresses are unchanged. The first word that differs leads to the next
// candidate, so the stacks form a tree, and no word is read unless all those below it have matched.
class CallSites {
public:
    struct Known {
        uint64_t key = 0;  // tells stacks apart
        spool::CallSitePtr call_site;
    };

    // For a call that the thread is in. The result lasts until the next one.
    [[nodiscard, gnu::always_inline]] const Known& find(const void* return_address, const void* depth) {
        const uint64_t key = branch(reinterpret_cast<uintptr_t>(return_address) * spread, depth);
        const Recent& recent = recent_[key >> 56];
        if (recent.key == key && recent.stack->first_changed() == nullptr && !recent.stack->from_python) {
            return recent.stack->known;
        }
        return search(return_address, key);
    }

private:
    static constexpr uint64_t spread = 0x9e3779b97f4a7c15;

    struct Stack {
        std::vector<ReturnSlot> slots;
        Known known;
        bool from_python = false;

        [[nodiscard]] const ReturnSlot* first_changed() const {
            for (const ReturnSlot& slot : slots) {
                if (*slot.place != slot.word) return &slot;
            }
            return nullptr;
        }
    };
    struct Recent {
        uint64_t key = 0;
        const Stack* stack = nullptr;
    };

    static uint64_t branch(uint64_t key, const void* place) {
        return ((key ^ key >> 32) + reinterpret_cast<uintptr_t>(place)) * spread | 1;
    }
    const Known& search(const void* return_address, uint64_t key);
    const Stack* stack_at(uint64_t key);
    const Stack& learn(const void* return_address, uint64_t key, const ReturnSlot& turn);
    const Known& with_python_frames(const Known& native);
    Known remember(std::vector<spool::Frame> frames);

    std::array<Recent, 256> recent_;
    std::unordered_map<uint64_t, Stack> stacks_;
    std::unordered_map<uint64_t, Known> under_python_;
    size_t frames_ = 0;
};

// Tells apart the stacks of the calling thread's calls, and is the key of its script site if it has one.
[[nodiscard]] uint64_t path_key(const void* return_address) noexcept;

// A call site that the spool has room for. A stack that is too long loses the frames in its middle.
[[nodiscard]] spool::CallSitePtr fitting_call_site(std::vector<spool::Frame> frames);

}  // namespace lockstep::capture
