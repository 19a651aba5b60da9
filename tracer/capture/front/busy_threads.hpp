#pragma once

#include <cstdint>
#include <vector>

#include "spool/slot.hpp"

namespace lockstep::capture {

// Tells which of the program's threads will get on by themselves. One that has yet to call MPI is in no trace, but may
// be about to release a rank.
class BusyThreads {
public:
    // As Process::busy_threads. A thread counts once two looks in a row have found it busy, while the head of the log
    // stood still. For one thread to call.
    [[nodiscard]] uint64_t look(spool::Position head);

private:
    spool::Position head_before_ = 0;
    std::vector<long> busy_before_;
};

}  // namespace lockstep::capture
