/* A job that calls MPI through a library, for the viewer's tests: solver clean|setup|wait. It needs two ranks. */
#include <lockstep/annotate.h>
#include <mpi.h>
#include <string.h>

void VectorSetUp(MPI_Comm comm);
double VectorNorm(MPI_Comm comm);
double VectorDot(MPI_Comm comm);
double VectorGhostValueFromTheNeighbouringRank(MPI_Comm comm);

static void fetch_the_boundary(void) { VectorGhostValueFromTheNeighbouringRank(MPI_COMM_WORLD); /* the fetch */ }

int main(int argc, char** argv) {
    int rank = 0;
    MPI_Comm vectors;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_dup(MPI_COMM_WORLD, &vectors); /* the duplicate */
    if (strcmp(argv[1], "setup") == 0) {
        MPI_Comm_set_name(vectors, "vectors of the solver 1");
        VectorSetUp(vectors); /* the set-up */
    }
    for (int step = 0; step < 20; ++step) {
        VectorNorm(vectors);
        for (int iteration = 0; iteration < 8 + step % 3; ++iteration) VectorDot(vectors);
        MPI_Barrier(MPI_COMM_WORLD);
        lockstep_step();
    }
    if (strcmp(argv[1], "wait") == 0 && rank == 1) fetch_the_boundary(); /* the caller */
    MPI_Comm_free(&vectors);
    MPI_Barrier(MPI_COMM_WORLD); /* the last barrier */
    return MPI_Finalize();
}
