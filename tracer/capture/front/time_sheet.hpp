#pragma once

#include <cstdint>
#include <unordered_map>
#include <utility>

#include "spool/writer.hpp"

namespace lockstep::capture {

// Adds up one thread's time between its calls, and the time that it is blocked on each peer's messages. The sums need
// no message to be kept, and no pairing. Times are readings of the counter, and a site is a call site's identity.
class TimeSheet {
public:
    explicit TimeSheet(uint32_t thread) : thread_{thread} {}

    // The thread comes from its own code to a call or a wait, or goes back to it.
    void arrive(spool::Writer& writer, uint64_t site, uint64_t now) noexcept {
        if (now - left_ >= least_ticks_) [[unlikely]]
            add_stretch(writer, site, now);
        site_ = site;
        left_ = now;
    }
    void leave(uint64_t now) noexcept { left_ = now; }
    [[nodiscard]] uint64_t left() const noexcept { return left_; }

    // A Test or an Iprobe. Those that follow one another closely count as one wait.
    void add_poll(uint64_t since, uint64_t until) noexcept;
    void forget_polls() noexcept { polled_ticks_ = 0; }
    // A message of this world rank has ended a wait of this length, and the polls before it.
    void add_blocked(int32_t rank, uint64_t ticks) noexcept {
        ticks += std::exchange(polled_ticks_, 0);
        if (ticks >= least_ticks_) add_long_wait(rank, ticks);
    }

    void save(spool::Writer& writer) noexcept;

private:
    struct Stretch {
        uint64_t from = 0;
        uint64_t to = 0;
        uint64_t ticks = 0;
    };

    void add_stretch(spool::Writer& writer, uint64_t site, uint64_t now) noexcept;
    void add_long_wait(int32_t rank, uint64_t ticks) noexcept;

    uint64_t site_ = 0;
    uint64_t left_ = 0;
    uint64_t least_ticks_ = 0;
    uint64_t polled_ticks_ = 0;
    uint64_t last_poll_ = 0;

    uint32_t thread_;
    bool changed_ = false;
    uint64_t first_ticks_ = 0;
    uint64_t save_due_ = 0;
    uint64_t computing_ticks_ = 0;
    uint64_t blocked_ticks_ = 0;
    std::unordered_map<uint64_t, Stretch> stretches_;
    std::unordered_map<int32_t, uint64_t> blocked_on_;
};

}  // namespace lockstep::capture
