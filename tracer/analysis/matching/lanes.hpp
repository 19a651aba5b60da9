#pragma once

#include <cstdint>
#include <vector>

#include "model/trace.hpp"

namespace lockstep {

[[nodiscard]] bool has_gap(const Process& process, GapKind kind);
// Whether it has reached MPI_Finalize.
[[nodiscard]] bool finalizing(const Trace& trace, ProcessId process);

// Whether a binding refused this call before MPI saw it, and the rank then made it again, so that its peers never knew.
[[nodiscard]] bool is_retried(const Trace& trace, CallRef call);

// Where a member's lane lies, before any call is compared.
struct LaneBounds {
    uint32_t first_column = 0;
    uint32_t length = 0;   // less its closing call
    bool closing = false;  // its last call frees, closes or finalizes
    bool closed = false;   // the rank has provably made all its calls
    bool witness = false;  // the record is whole, so a call that is not in it was not made
};

struct LaneLayout {
    std::vector<LaneBounds> lanes;
    bool by_seq = false;             // the source left out calls, so only their numbers tell which belong together
    uint32_t first_sure_column = 0;  // before it, dropped history leaves that in doubt
};

[[nodiscard]] LaneLayout lay_out_lanes(const Trace& trace, const Comm& comm);

}  // namespace lockstep
