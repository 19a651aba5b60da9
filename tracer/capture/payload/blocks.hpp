#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "capture/front/recorder.hpp"

namespace lockstep::capture {

// What a region holds for one peer.
struct Block {
    uintptr_t address = 0;
    const Datatype* type = nullptr;  // null for an empty block
    int64_t count = 0;

    [[nodiscard]] int64_t bytes() const { return type != nullptr ? type->signature.bytes * count : 0; }
    [[nodiscard]] const std::byte* at(int64_t offset) const {
        return reinterpret_cast<const std::byte*>(address + offset);
    }
};

// As if the region began at `base`. Nothing for a layout that is not known, and for counts that MPI will refuse.
[[nodiscard]] std::optional<std::vector<Block>> blocks_of(const Region& region, const void* base);

}  // namespace lockstep::capture
