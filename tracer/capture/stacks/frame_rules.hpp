#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "capture/stacks/machine.hpp"

// Reads .eh_frame (DWARF 5, 6.4), which says for each instruction where the caller's registers are. The libraries that
// do so take locks, open descriptors or trust the stack, and none of that is allowed in a thread that may be stuck or
// broken.
namespace lockstep::capture {

struct FrameRules {
    // Where a value is. `offset` counts from the frame's address, which is the caller's stack pointer.
    struct Rule {
        enum class Kind : uint8_t {
            unchanged,
            undefined,
            at_offset,
            is_offset,
            in_register,
            at_expression,
            is_expression
        };
        Kind kind = Kind::unchanged;
        int64_t operand = 0;  // the offset, the register's number or the expression's address
    };

    uintptr_t function = 0;
    bool returns_from_signal = false;
    // The frame's address is a register plus an offset, unless an expression gives it.
    uint64_t base_register = 0;
    int64_t base_offset = 0;
    uintptr_t base_expression = 0;
    std::array<Rule, Registers::count> saved;

    // Nothing if a register that it takes is not known, or the stack cannot be read.
    [[nodiscard]] std::optional<Registers> caller_of(const Registers& callee, CheckedMemory& memory) const;
};

// `frame_index` is the address of the module's .eh_frame_hdr.
[[nodiscard]] std::optional<FrameRules> frame_rules_at(CheckedMemory& memory, uintptr_t frame_index,
                                                       uintptr_t instruction);

}  // namespace lockstep::capture
