#pragma once

#include <cstdint>
#include <vector>

#include "analysis/checks/evidence.hpp"

namespace lockstep {

// Whether a thread began a lane's next call while another was still blocked in the one before.
[[nodiscard]] bool overlap(const Trace& trace, CallRef earlier, CallRef later);

// How the threads that made some columns' calls differ between the members.
struct ThreadTurns {
    // By member; 0 where it used the same threads as most did, in whatever order. The balances of columns add up.
    std::vector<uint64_t> balances;
    std::vector<uint32_t> first_differences;  // the columns in which a member first differed
};

// Empty unless a member has several threads.
[[nodiscard]] ThreadTurns thread_turns(const Evidence& evidence, CommId comm, const NumberSet& columns);

}  // namespace lockstep
