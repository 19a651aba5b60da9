#pragma once

#include <string>
#include <vector>

#include "analysis/analysis.hpp"
#include "model/snapshot.hpp"

namespace lockstep {

// Threads of one world that stand at the same place and do the same there. It points into the trace.
struct StackGroup {
    int32_t world = 0;
    bool leading = true;               // main threads and threads that failed; each process has one such
    std::vector<const Site*> frames;   // outermost first
    std::string state;                 // "blocked on a lock", "raised KeyError: 'label'"
    std::vector<ProcessId> processes;  // by rank
    // One of the threads, and the earliest of the failures, where there are any.
    const ThreadStack* thread = nullptr;
    const Failure* failure = nullptr;
    int32_t samples = 0;  // the fewest that any of the threads has
    std::string call;     // "in Barrier #3 on row" or "in Waitall", where they wait; the state then begins with it
};

// How a frame reads in a tree. Frames that read the same count as one.
[[nodiscard]] std::string frame_label(const Site& frame, bool all);

// Failures come first, the earliest before the others, and then the smallest groups. Without `all`, it leaves out the
// libraries' inner frames, and other threads that are not in the user's code; and a rank that waits in a recorded call
// has that call's path, wherever its sample caught it spinning.
[[nodiscard]] std::vector<StackGroup> group_stacks(const Trace& trace, const Analysis& analysis, bool all);

}  // namespace lockstep
