#pragma once

#include <cstdint>
#include <cstring>

#include "kernels/host_device.hpp"

namespace lockstep::collectives {

// A strided copy within one kind of memory. It packs, unpacks, fills, and gathers or scatters rows.
struct CopyPlan {
    // A tensor's axes, and one more for the words of an element.
    static constexpr int max_axes = 33;

    struct Axis {
        int64_t length;
        int64_t from_stride;  // in bytes
        int64_t to_stride;
    };

    const char* from = nullptr;
    char* to = nullptr;
    // Where given, position i of axis 0 stands for row from_rows[i] or to_rows[i].
    const int64_t* from_rows = nullptr;
    const int64_t* to_rows = nullptr;
    int64_t words = 0;
    int word_bytes = 1;  // 1, 2, 4 or 8; every address is a multiple of it
    int axis_count = 0;
    Axis axes[max_axes];  // outermost first
};

struct Offsets {
    int64_t from = 0;
    int64_t to = 0;
};

// The byte offsets of position `index`, counted in C order over the plan's first `axis_count` axes.
LOCKSTEP_HOST_DEVICE inline Offsets offsets_of(const CopyPlan& plan, int axis_count, int64_t index) {
    Offsets offsets;
    if (axis_count == 0) return offsets;
    for (int axis = axis_count - 1; axis > 0; --axis) {
        const int64_t position = index % plan.axes[axis].length;
        index /= plan.axes[axis].length;
        offsets.from += position * plan.axes[axis].from_stride;
        offsets.to += position * plan.axes[axis].to_stride;
    }
    offsets.from += (plan.from_rows ? plan.from_rows[index] : index) * plan.axes[0].from_stride;
    offsets.to += (plan.to_rows ? plan.to_rows[index] : index) * plan.axes[0].to_stride;
    return offsets;
}

// One GPU thread's share of a copy.
template <typename Word>
LOCKSTEP_HOST_DEVICE void copy_words(const CopyPlan& plan, int64_t thread, int64_t threads) {
    for (int64_t index = thread; index < plan.words; index += threads) {
        const Offsets offsets = offsets_of(plan, plan.axis_count, index);
#ifdef __CUDA_ARCH__
        // A kernel's memcpy would go byte by byte.
        *reinterpret_cast<Word*>(plan.to + offsets.to) = *reinterpret_cast<const Word*>(plan.from + offsets.from);
#else
        std::memcpy(plan.to + offsets.to, plan.from + offsets.from, sizeof(Word));
#endif
    }
}

// Calls `visit` with a value of the plan's word type.
template <typename Visitor>
void with_word(const CopyPlan& plan, Visitor visit) {
    switch (plan.word_bytes) {
        case 1: return visit(uint8_t{});
        case 2: return visit(uint16_t{});
        case 4: return visit(uint32_t{});
        default: return visit(uint64_t{});
    }
}

void copy_on_host(const CopyPlan& plan);

}  // namespace lockstep::collectives
