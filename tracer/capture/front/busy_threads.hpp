#pragma once

#include <array>
#include <cstdint>

#include "spool/slot.hpp"

namespace lockstep::capture {

// Tells which of the program's threads will get on by themselves. One that has yet to call MPI is in no trace, but may
// be about to release a rank.
class BusyThreads {
public:
    // As Process::busy_threads. A thread counts once two looks in a row have found it busy, while the head of the log
    // stood still. For one thread to call.
    [[nodiscard]] uint64_t look(spool::Position head) noexcept;

private:
    spool::Position head_before_ = 0;
    std::array<long, 128> busy_before_{};  // the oldest; later ones would share a bit
};

}  // namespace lockstep::capture
