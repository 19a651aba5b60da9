#pragma once

#include "capture/mpi/mpi_thread.hpp"

namespace lockstep::capture {

// Compares the call with those of the other ranks, and returns only if the job may go on.
void guard_call(MpiThread& thread, const KnownCall& known_call, int64_t seq);

}  // namespace lockstep::capture
