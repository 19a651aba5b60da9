#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "capture/stacks/checked_memory.hpp"

// What taking a stack must know of the processor. On others than x86-64 no register is known, so a stack has only
// Python's frames.
namespace lockstep::capture {

// By their numbers in DWARF.
struct Registers {
    static constexpr size_t frame_pointer = 6;
    static constexpr size_t stack_pointer = 7;
    static constexpr size_t instruction = 16;
    static constexpr size_t count = 17;

    std::array<std::optional<uintptr_t>, count> values;
};

#if defined(__x86_64__)
inline constexpr bool machine_is_known = true;
#else
inline constexpr bool machine_is_known = false;
#endif

// Good for as long as the calling function has not returned.
[[gnu::always_inline]] inline Registers registers_here() noexcept {
    Registers registers;
#if defined(__x86_64__)
    uintptr_t words[4];
    asm volatile("lea 0(%%rip), %%rax; mov %%rax, 0(%0); mov %%rsp, 8(%0); mov %%rbp, 16(%0); mov %%rbx, 24(%0)"
                 :
                 : "D"(words)
                 : "rax", "memory");
    constexpr size_t numbers[] = {Registers::instruction, Registers::stack_pointer, Registers::frame_pointer, 3};
    for (size_t index = 0; index < std::size(numbers); ++index) registers.values[numbers[index]] = words[index];
#endif
    return registers;
}

void call_on_stack(void (*function)(void*) noexcept, void* argument, void* stack_end) noexcept;

// The signal of a handler with SA_SIGINFO, from the stack pointer with which it returns to the kernel.
[[nodiscard]] int signal_at(CheckedMemory& memory, uintptr_t stack_pointer);

// The kernel tells only a blocked thread's stack pointer and instruction. This finds the frame pointer of a function
// that needs it, where none of the functions that it called has saved it.
[[nodiscard]] std::optional<uintptr_t> find_frame_pointer(CheckedMemory& memory, uintptr_t function,
                                                          uintptr_t stack_pointer);

}  // namespace lockstep::capture
