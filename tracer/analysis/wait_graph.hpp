#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/trace.hpp"

namespace lockstep {

struct Analysis;

// Where one process stood when last seen.
struct Standing {
    bool blocked = false;  // in a collective, a point-to-point call or a Wait
    CallRef call;          // the collective that it is in or waits on; else its last one, if any
    SiteId site = no_id;
    int64_t for_ns = 0;                // how long it has been there
    std::string text;                  // "in Allgather #0 on MPI_COMM_WORLD at a.c:15"
    std::vector<ProcessId> waits_for;  // capped at a few per process
    bool any = false;                  // one of those is enough
    bool stuck = false;                // nothing that the others can still do would release it
    bool in_cycle = false;
    uint32_t cycle = no_id;  // the same for the processes of one cycle
};

// A shorter wait proves nothing: the message that ends it may be under way.
inline constexpr int64_t lasting_wait_ns = 750'000'000;

// Who waits for whom, across communicators and point-to-point calls. Indexed by ProcessId.
using WaitGraph = std::vector<Standing>;

// The blocking collective that each of a process's threads never returned from, the latest first.
[[nodiscard]] std::vector<CallRef> unfinished_calls(const Trace& trace, ProcessId process);

[[nodiscard]] WaitGraph build_wait_graph(const Trace& trace, const Analysis& analysis);

}  // namespace lockstep
