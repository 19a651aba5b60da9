#pragma once

#include <mpi.h>

#include "model/fingerprint.hpp"

// MPI's handles for the model's datatypes and operations. They are made once, and last until MPI_Finalize.
namespace lockstep::replay {

// MPI_DATATYPE_NULL for none.
[[nodiscard]] MPI_Datatype mpi_type(const DatatypePtr& type);
[[nodiscard]] MPI_Op mpi_op(const Fingerprint& call);
void free_types_and_ops();

}  // namespace lockstep::replay
