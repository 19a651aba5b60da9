#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "model/trace.hpp"

namespace lockstep {

[[nodiscard]] bool has_gap(const Process& process, GapKind kind);
// Whether it has reached MPI_Finalize.
[[nodiscard]] bool finalizing(const Trace& trace, ProcessId process);

// Whether a member is in Horovod's join, or past it, and so stands in for the calls that it lacks on this comm.
[[nodiscard]] bool has_joined(const Trace& trace, const Comm& comm, size_t member);

// Whether a binding refused this call before MPI saw it, and the rank then made it again, so that its peers never knew.
[[nodiscard]] bool is_retried(const Trace& trace, CallRef call);

// What is known of a member's lane, before any call is compared.
struct LaneBounds {
    uint32_t length = 0;           // not counting its closing call
    uint32_t meant = no_id;        // the calls from this position on were made while unwinding, and explain nothing
    bool closing = false;          // its last call frees, closes or finalizes
    bool closed = false;           // the rank has provably made all its calls
    bool complete = false;         // its record will not grow, whether or not the rank got to the end
    bool witness = false;          // nothing is missing at its end, so a later call that is not in it was not made
    std::vector<uint32_t> losses;  // the positions before which calls are missing, ascending
};

struct LaneLayout {
    std::vector<LaneBounds> lanes;
    bool composites = false;  // several calls may share a number, and numbers may jump
    bool imported = false;
    bool by_seq = false;  // the source left out calls all along, so only their numbers tell which belong together
};

// `settled` says how many of each member's calls were lined up in earlier rounds. Gaps among those are no losses.
[[nodiscard]] LaneLayout lay_out_lanes(const Trace& trace, const Comm& comm, std::span<const uint32_t> settled);

}  // namespace lockstep
