#pragma once

#include <array>
#include <cstdint>
#include <span>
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
    [[nodiscard]] const Known& find(const void* return_address, const void* depth) {
        return search(return_address, root_key(return_address, depth));
    }
    // The same, where the key is enough.
    [[nodiscard, gnu::always_inline]] uint64_t key_of(const void* return_address, const void* depth) {
        const uint64_t key = root_key(return_address, depth);
        const Recent& recent = recent_[key >> 56];
        if (recent.key == key && recent.first_changed() == nullptr && recent.native_key != 0) [[likely]]
            return recent.native_key;
        return search(return_address, key).key;
    }

private:
    static constexpr uint64_t spread = 0x9e3779b97f4a7c15;

    struct Stack {
        std::vector<ReturnSlot> slots;
        size_t shared_slots = 0;  // with the candidate before it, so that they have been compared
        Known known;
        bool from_python = false;
    };
    struct Recent {
        uint64_t key = 0;
        std::span<const ReturnSlot> own_slots;
        uint64_t native_key = 0;  // that of its Known, unless Python's frames follow
        const Stack* stack = nullptr;

        [[nodiscard]] const ReturnSlot* first_changed() const {
            for (const ReturnSlot& slot : own_slots) {
                if (*slot.place != slot.word) return &slot;
            }
            return nullptr;
        }
    };

    static uint64_t root_key(const void* return_address, const void* depth) {
        return branch(reinterpret_cast<uintptr_t>(return_address) * spread, depth);
    }
    static uint64_t branch(uint64_t key, const void* place) {
        return ((key ^ key >> 32) + reinterpret_cast<uintptr_t>(place)) * spread | 1;
    }
    const Known& search(const void* return_address, uint64_t key);
    const Recent* candidate_at(uint64_t key);
    const Recent* recall(uint64_t key);
    const Stack& learn(const void* return_address, uint64_t key, std::span<const ReturnSlot> matched,
                       const ReturnSlot& turn);
    void forget_all();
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
