#include "capture/stacks/machine.hpp"

#include <string_view>

namespace lockstep::capture {
namespace {

constexpr uintptr_t word_bytes = sizeof(uintptr_t);
constexpr std::string_view branch_mark = "\xf3\x0f\x1e\xfa";  // endbr64

bool skip(Cursor& code, std::string_view bytes) {
    Cursor ahead = code;
    for (const char byte : bytes) {
        if (ahead.get<char>() != byte || ahead.failed) return false;
    }
    code = ahead;
    return true;
}

// How far the first instructions move the stack pointer below the frame pointer.
uintptr_t frame_bytes(CheckedMemory& memory, uintptr_t function) {
    Cursor code{&memory, function};
    skip(code, branch_mark);
    if (!skip(code, "\x55\x48\x89\xe5")) return 0;  // push %rbp; mov %rsp,%rbp
    uintptr_t bytes = 0;
    while (skip(code, "\x53") || skip(code, "\x41\x54") || skip(code, "\x41\x55") || skip(code, "\x41\x56") ||
           skip(code, "\x41\x57")) {
        bytes += word_bytes;  // push
    }
    if (skip(code, "\x48\x83\xec")) return bytes + code.get<uint8_t>();  // sub $n,%rsp
    if (skip(code, "\x48\x81\xec")) return bytes + code.get<uint32_t>();
    return skip(code, "\x48\x83\xc4\x80") ? bytes + 128 : bytes;
}

uintptr_t relative_target(Cursor& code) {
    const auto distance = code.get<int32_t>();
    return code.address + distance;
}

// Where a call to this address ends up, if it is an entry of a linkage table.
uintptr_t through_linkage_table(CheckedMemory& memory, uintptr_t address) {
    Cursor code{&memory, address};
    skip(code, branch_mark);
    skip(code, "\xf2");
    return skip(code, "\xff\x25") ? memory.get<uintptr_t>(relative_target(code)).value_or(0) : address;
}

enum class Call : uint8_t { none, to_another, to_unknown, to_it };

Call call_before(CheckedMemory& memory, uintptr_t return_address, uintptr_t function) {
    if (Cursor code{&memory, return_address - 5}; skip(code, "\xe8")) {
        const uintptr_t target = relative_target(code);
        return target == function || through_linkage_table(memory, target) == function ? Call::to_it : Call::to_another;
    }
    // Through a register or memory, which takes one of these lengths.
    for (const uintptr_t length : {2, 3, 4, 6, 7}) {
        Cursor code{&memory, return_address - length};
        if (skip(code, "\xff") && (code.get<uint8_t>() >> 3 & 7) == 2) return Call::to_unknown;
    }
    return Call::none;
}

}  // namespace

[[gnu::noinline]] void call_on_stack(void (*function)(void*) noexcept, void* argument,
                                     [[maybe_unused]] void* stack_end) noexcept {
#if defined(__x86_64__)
    // This is all that the function does, so the registers that any call may change need no mention.
    asm volatile("mov %%rsp, %%rbx; mov %2, %%rsp; call *%1; mov %%rbx, %%rsp"
                 : "+D"(argument), "+a"(function), "+S"(stack_end)
                 :
                 : "rbx", "rcx", "rdx", "r8", "r9", "r10", "r11", "memory", "cc");
#else
    function(argument);
#endif
}

int signal_at(CheckedMemory& memory, uintptr_t stack_pointer) {
    constexpr uintptr_t kernel_context_bytes = 304;
    return memory.get<int>(stack_pointer + kernel_context_bytes).value_or(0);
}

// The caller's frame pointer and a return address lie where the frame pointer points. Earlier calls have left such
// pairs among the function's own variables, so the search starts above those.
std::optional<uintptr_t> find_frame_pointer(CheckedMemory& memory, uintptr_t function, uintptr_t stack_pointer) {
    constexpr uintptr_t most_bytes = uintptr_t{1} << 20;
    const uintptr_t own_bytes = frame_bytes(memory, function);
    const uintptr_t first = stack_pointer + own_bytes;
    std::optional<uintptr_t> possible;
    for (uintptr_t candidate = first; candidate < first + most_bytes; candidate += word_bytes) {
        const std::optional<uintptr_t> return_address = memory.get<uintptr_t>(candidate + word_bytes);
        if (!return_address) break;
        // A function is entered with its stack aligned, and no code lies in the lowest pages or outside user space.
        if (candidate % 16 != 0 || *return_address < 0x10000 || *return_address >> 47 != 0) continue;
        const Call call = call_before(memory, *return_address, function);
        if (call == Call::to_it || (call != Call::none && candidate == first && own_bytes > 0)) return candidate;
        if (call == Call::to_unknown && !possible) possible = candidate;
    }
    return possible;
}

}  // namespace lockstep::capture
