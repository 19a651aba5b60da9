#pragma once

#include <atomic>

#include "spool/slot.hpp"

namespace lockstep::spool {

// The mapped part of the log, in which threads take slots without a lock. The Log moves it.
class Window {
public:
    // The next slot, if it lies in the window and before `bound`; else no_position. Publish it at once.
    [[nodiscard]] Position reserve(Position bound) noexcept {
        Position position = head_.load(std::memory_order_relaxed);
        do {
            if (position >= bound || position >= limit_.load(std::memory_order_acquire)) return no_position;
        } while (
            !head_.compare_exchange_weak(position, position + 1, std::memory_order_acq_rel, std::memory_order_relaxed));
        return position;
    }
    void publish(Position position, Slot slot) noexcept {
        Slot& target = slots_[position & mask_];
        target.tail = slot.tail;
        __atomic_store_n(&target.head, slot.head, __ATOMIC_RELEASE);
    }
    [[nodiscard]] Position head() const noexcept { return head_.load(std::memory_order_relaxed); }

    // It tells where among the calls a message lies. Threads that enter at one moment may count as one.
    void count_call() noexcept { calls_.store(calls() + 1, std::memory_order_relaxed); }
    [[nodiscard]] int64_t calls() const noexcept { return calls_.load(std::memory_order_relaxed); }

private:
    friend class Log;

    std::atomic<Position> head_ = 0;
    std::atomic<Position> limit_ = 0;  // 0 sends every thread down the slow path
    std::atomic<int64_t> calls_ = 0;
    Slot* slots_ = nullptr;
    Position mask_ = 0;
};

}  // namespace lockstep::spool
