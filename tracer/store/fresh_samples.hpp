#pragma once

#include <cstdint>
#include <string>

namespace lockstep {

// Asks each process that is recording to a trace for its threads' stacks, and waits this long at most for them to be in
// the spool. Returns how many have not answered.
int64_t request_samples(const std::string& trace, double seconds);

}  // namespace lockstep
