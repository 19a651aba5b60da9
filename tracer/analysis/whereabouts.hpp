#pragma once

#include <vector>

#include "model/snapshot.hpp"
#include "model/trace.hpp"

// What a process's snapshot says about where it is.
namespace lockstep {

// The threads worth showing: first the one that made the last call or holds it up, then others that are in the user's
// code. Empty without a snapshot from after that call began. Calls that came too late or while unwinding do not count.
[[nodiscard]] std::vector<const ThreadStack*> telling_threads(const Trace& trace, ProcessId process);

// Whether the first telling thread is in the MPI library, as when it polls.
[[nodiscard]] bool is_inside_mpi(const Trace& trace, ProcessId process);

// The same for any library but C's, as when Fortran's ends the process for an index out of bounds.
[[nodiscard]] bool is_inside_library(const Trace& trace, ProcessId process);

// Whether the first telling thread is in CUDA or NCCL, as when it synchronises with its device.
[[nodiscard]] bool is_inside_device_library(const Trace& trace, ProcessId process);
// Whether it was seen somewhere else. Without a snapshot, neither holds.
[[nodiscard]] bool is_seen_apart_from_device(const Trace& trace, ProcessId process);

// The stack of the process's failure, or else that of its end; no_id if it has neither.
[[nodiscard]] StackId last_stack_of(const Trace& trace, ProcessId process);

// The user's frames, the libraries' entries and the innermost frame, innermost first.
[[nodiscard]] std::vector<SiteId> telling_frames(const Trace& trace, StackId stack);

// The innermost of the user's frames, or no_id.
[[nodiscard]] SiteId own_frame_of(const Trace& trace, StackId stack);

}  // namespace lockstep
