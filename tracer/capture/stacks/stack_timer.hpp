#pragma once

#include <atomic>
#include <csignal>
#include <cstdint>
#include <optional>

#include "capture/stacks/scratch_memory.hpp"
#include "spool/snapshot.hpp"

namespace lockstep::capture {

// Has a running thread take its own stack, since the kernel tells nothing about one.
//
// A signal that is sent to a thread may find it just about to block, and end that call early. This one comes from a
// timer on the thread's time outside the kernel, so it is raised only while the thread's own code has been interrupted
// anyway. It is a signal that the C library keeps for itself: a program can neither see, catch nor block it.
//
// Only one thread may use timers, and they must never be destroyed.
class StackTimer {
public:
    // False where that cannot be done, or this timer is still busy.
    bool aim(long thread_id);
    // 0 for a free timer.
    [[nodiscard]] long thread_id() const { return thread_id_; }
    [[nodiscard]] bool has_answer() const { return state_ == State::answered; }
    [[nodiscard]] spool::RawStack answer() const { return stack_ != nullptr ? *stack_ : spool::RawStack{}; }
    // Frees the timer, unless its thread is answering at this moment.
    void withdraw();

private:
    enum class State : uint8_t { free, aimed, answering, answered };

    static bool catch_signal();
    static void on_signal(int signal, siginfo_t* details, void* context);
    void take_stack() noexcept;

    std::atomic<State> state_ = State::free;
    std::atomic<long> thread_id_ = 0;
    int kernel_timer_ = -1;
    std::optional<ScratchMemory> memory_;
    const spool::RawStack* stack_ = nullptr;  // in `memory_`
};

}  // namespace lockstep::capture
