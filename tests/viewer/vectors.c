/* A library for solver.c. It is built without debug information, so that its code is not the user's. */
#include <mpi.h>

void VectorSetUp(MPI_Comm comm) {
    int size = 0;
    MPI_Bcast(&size, 1, MPI_INT, 0, comm);
    for (int level = 0; level < 7; ++level) MPI_Allreduce(MPI_IN_PLACE, &size, 1, MPI_INT, MPI_MAX, comm);
    MPI_Barrier(MPI_COMM_WORLD);
}

double VectorNorm(MPI_Comm comm) {
    double norm = 1;
    MPI_Allreduce(MPI_IN_PLACE, &norm, 1, MPI_DOUBLE, MPI_SUM, comm);
    return norm;
}

double VectorDot(MPI_Comm comm) {
    double dot = 2;
    MPI_Allreduce(MPI_IN_PLACE, &dot, 1, MPI_DOUBLE, MPI_SUM, comm);
    return dot;
}

double VectorGhostValueFromTheNeighbouringRank(MPI_Comm comm) {
    double value = 0;
    MPI_Recv(&value, 1, MPI_DOUBLE, 0, 4711, comm, MPI_STATUS_IGNORE);
    return value;
}
