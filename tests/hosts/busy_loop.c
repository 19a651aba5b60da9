// Rounds of a collective and an exchange of messages, between two system calls that mark them: busy_loop ROUNDS.
#include <mpi.h>
#include <stdlib.h>
#include <unistd.h>

static void make_rounds(long rounds) {
    int sent = 0, received = 0;
    for (; rounds > 0; --rounds) {
        MPI_Allreduce(&sent, &received, 1, MPI_INT, MPI_SUM, MPI_COMM_SELF);
        MPI_Request request;
        MPI_Irecv(&received, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
        MPI_Send(&sent, 1, MPI_INT, 0, 0, MPI_COMM_SELF);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    // The first pass finds the paths.
    for (int pass = 0; pass < 2; ++pass) {
        if (pass == 1 && access("the rounds begin", F_OK) == 0) return 1;
        make_rounds(pass == 0 ? 1000 : atol(argv[1]));
    }
    if (access("the rounds end", F_OK) == 0) return 1;
    return MPI_Finalize();
}
