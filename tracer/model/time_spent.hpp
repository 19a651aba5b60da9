#pragma once

#include <cstdint>
#include <vector>

#include "model/ids.hpp"

namespace lockstep {

// The code between the return of one call or wait and the start of the next.
struct CodeStretch {
    SiteId from_site = no_id;  // no_id for the program's start
    StackId from_stack = no_id;
    SiteId to_site = no_id;
    StackId to_stack = no_id;

    auto operator<=>(const CodeStretch&) const = default;
};

// Sums that a process keeps itself, over its whole run, for the thread that computes most. Each list has only the
// largest.
struct TimeSpent {
    struct OnPeer {
        int32_t rank = unknown_rank;  // a world rank
        int64_t ns = 0;
    };
    struct InStretch {
        CodeStretch stretch;
        int64_t ns = 0;
    };

    int64_t blocked_ns = 0;       // in sends, receives and the waits for them
    std::vector<OnPeer> blocked;  // by the peer whose message ended the wait
    std::vector<InStretch> stretches;
};

}  // namespace lockstep
