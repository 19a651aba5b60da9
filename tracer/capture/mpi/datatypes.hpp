#pragma once

#include <mpi.h>

#include "model/datatype.hpp"
#include "model/fingerprint.hpp"

namespace lockstep::capture {

// Null for MPI_DATATYPE_NULL and for a handle that is not valid.
[[nodiscard]] DatatypePtr find_datatype(MPI_Datatype handle);
[[nodiscard]] ReduceOp reduce_op_of(MPI_Op op);

}  // namespace lockstep::capture
