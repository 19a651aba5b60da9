#include <mpi.h>

void barrier_from_c(void) {
    if (MPI_Barrier(MPI_COMM_WORLD) != MPI_SUCCESS) MPI_Abort(MPI_COMM_WORLD, 1);
}
