/* Preloaded, it makes MPI write one int past the end of rank 1's result. */
#include <mpi.h>

int MPI_Allreduce(const void* in, void* out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
    int rank;
    const int status = PMPI_Allreduce(in, out, count, type, op, comm);
    PMPI_Comm_rank(comm, &rank);
    if (rank == 1) ((int*)out)[count] = 0;
    return status;
}
