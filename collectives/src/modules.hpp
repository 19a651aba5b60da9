#pragma once

#include "transport.hpp"

namespace lockstep::collectives {

// The MPI that the process has loaded and initialised. Throws Error if there is none.
[[nodiscard]] Mpi& running_mpi();
// Whether running_mpi would succeed.
[[nodiscard]] bool mpi_is_running();
// For a program that does not start MPI itself: loads the launcher's MPI if there is none yet, and initialises it if
// nobody has. Returns whether it did initialise it, and so owes a stop_mpi.
bool start_mpi();
void stop_mpi();

}  // namespace lockstep::collectives
