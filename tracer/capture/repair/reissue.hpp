#pragma once

#include "capture/mpi/arguments.hpp"
#include "model/fingerprint.hpp"

namespace lockstep::capture::repair {

// Whether the MPI library has the `_c` functions.
[[nodiscard]] bool has_large_counts();

// Makes the blocking call with these arguments. Only the count of Allreduce and Reduce may be too large for an int.
[[nodiscard]] int reissue(const Fingerprint& call, const Arguments& arguments);

}  // namespace lockstep::capture::repair
