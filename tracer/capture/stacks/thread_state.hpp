#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "capture/stacks/machine.hpp"
#include "model/snapshot.hpp"

// What the kernel tells about this process's threads, which notice nothing of it. It takes descriptors of one's own.
namespace lockstep::capture {

struct ThreadStatus {
    std::string name;
    char state = '?';  // R for running, S for sleeping, D for waiting on a disk; ? once the thread has gone
};
[[nodiscard]] ThreadStatus status_of(long thread_id);

// Where a thread is blocked in the kernel.
struct Block {
    long call = -1;  // -1 for a page fault
    std::array<uintptr_t, 6> arguments{};
    uintptr_t stack_pointer = 0;
    uintptr_t instruction = 0;

    [[nodiscard]] bool is_timed_sleep() const;
    [[nodiscard]] Registers registers() const;
    bool operator==(const Block&) const = default;
};
// Nothing for a thread that runs, or is about to.
[[nodiscard]] std::optional<Block> block_of(long thread_id);
[[nodiscard]] Activity activity_of(long thread_id, const Block& block, CheckedMemory& memory);

// How long it has had the processor.
[[nodiscard]] int64_t processor_time_ns(long thread_id);
// A clock that advances only at those of the kernel's ticks that find the thread outside the kernel.
[[nodiscard]] int user_time_clock(long thread_id);

}  // namespace lockstep::capture
