#pragma once

#include <mpi.h>

#include "lockstep/collectives/group.hpp"

namespace lockstep::collectives {

// MPI_COMM_WORLD. MPI must be initialised.
[[nodiscard]] LOCKSTEP_COLLECTIVES_API const Group& world();
// Borrows an intracommunicator, with no communication. MPI_COMM_NULL gives a group that this process is not in.
[[nodiscard]] LOCKSTEP_COLLECTIVES_API Group group_of(MPI_Comm comm);
// The group's communicator, or MPI_COMM_NULL outside it. Do not free it.
[[nodiscard]] LOCKSTEP_COLLECTIVES_API MPI_Comm comm_of(const Group& group);

}  // namespace lockstep::collectives
