// Calls that only --repair makes right.
#include <mpi.h>

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int in[64], out[64];
    for (int index = 0; index < 64; ++index) in[index] = out[index] = index + rank;
    MPI_Datatype spread;
    MPI_Type_vector(3, 1, rank + 1, MPI_INT, &spread);
    MPI_Type_commit(&spread);
    MPI_Allreduce(in, out, 2, spread, MPI_SUM, MPI_COMM_WORLD);
    MPI_Scan(MPI_IN_PLACE, out, 1, spread, MPI_SUM, MPI_COMM_WORLD);
    MPI_Allgather(in + rank, 1, MPI_INT, in, 1, MPI_INT, MPI_COMM_WORLD);
    return MPI_Finalize();
}
