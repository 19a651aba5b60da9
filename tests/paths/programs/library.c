// Stands for an installed library, all of whose calls come from one place.
#include <mpi.h>

static double reduce(double value) {
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);  // the library's line
    return value;
}

double lib_norm(void) { return reduce(1); }  // in lib_norm

double lib_dot(void) { return reduce(2); }

void lib_start(void) { MPI_Init(0, 0); }

void lib_end(void) { MPI_Finalize(); }

void lib_copy(MPI_Comm* copy) { MPI_Comm_dup(MPI_COMM_WORLD, copy); }

void lib_receive(int from) { MPI_Recv(0, 0, MPI_INT, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); }

void lib_solve(void (*callback)(void)) { callback(); }
