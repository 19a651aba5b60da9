#pragma once

#include <mpi.h>

#include <cstdint>

#include "lockstep/collectives/group.hpp"

// MPI_Comm is a pointer in Open MPI and an int in MPICH, and only a C cast converts both.
namespace lockstep::collectives {

// Borrows an intracommunicator, with no communication. MPI_COMM_NULL gives a group that this process is not in.
[[nodiscard]] inline Group group_of(MPI_Comm comm) { return group_of_handle((uintptr_t)comm); }

// The group's communicator, or MPI_COMM_NULL outside it. Do not free it.
[[nodiscard]] inline MPI_Comm comm_of(const Group& group) {
    return group.is_member() ? (MPI_Comm)handle_of(group) : MPI_COMM_NULL;
}

}  // namespace lockstep::collectives
