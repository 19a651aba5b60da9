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
};

// Who waits for whom, across communicators and point-to-point calls. Indexed by ProcessId.
using WaitGraph = std::vector<Standing>;

[[nodiscard]] WaitGraph build_wait_graph(const Trace& trace, const Analysis& analysis);

}  // namespace lockstep
