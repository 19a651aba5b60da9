#pragma once

#include <string>

#include "model/finding.hpp"
#include "model/trace.hpp"

namespace lockstep {

// What to do about a finding, in one line. It speaks of what the user called, be that MPI, mpi4py, PyTorch or another
// library, and suggests only what can be done from there.
[[nodiscard]] std::string help_for(const Trace& trace, const Finding& finding);

// A sentence about the files that a finding names and that have no debug information; empty if there are none. The
// finding needs its groups.
[[nodiscard]] std::string note_on_debug_information(const Trace& trace, const Finding& finding);

}  // namespace lockstep
