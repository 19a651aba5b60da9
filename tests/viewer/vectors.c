/* A library for solver.c. It is built without debug information, so that its code is not the user's. */
#include <mpi.h>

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
