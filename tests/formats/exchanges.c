/* Sends and receives for the exports' tests: exchanges STEPS. It needs two ranks. */
#include <mpi.h>
#include <stdlib.h>

static int rank;
static double sent[8];
static double received[8];

static void oddly_placed(MPI_Comm comm);

/* A short message for a wildcard, a derived type, a cancelled receive, a bad peer, and a send that nobody takes. */
static void oddities(MPI_Comm comm) {
    MPI_Datatype pair;
    MPI_Request request;
    MPI_Type_contiguous(2, MPI_DOUBLE, &pair);
    MPI_Type_commit(&pair);
    if (rank == 0) {
        MPI_Send(sent, 3, MPI_DOUBLE, 1, 5, comm);
        MPI_Send(sent, 3, pair, 1, 6, comm);
        MPI_Send(sent, 1, pair, 1, 7, comm);
        MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
        MPI_Send(sent, 1, MPI_DOUBLE, 2, 0, comm);
    } else {
        MPI_Recv(received, 8, MPI_DOUBLE, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, MPI_STATUS_IGNORE);
        MPI_Recv(received, 3, pair, 0, 6, comm, MPI_STATUS_IGNORE);
        MPI_Recv(received, 1, pair, 0, 7, comm, MPI_STATUS_IGNORE);
        MPI_Irecv(received, 1, MPI_DOUBLE, MPI_ANY_SOURCE, 8, comm, &request);
        MPI_Cancel(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Send(sent, 1, MPI_DOUBLE, 0, 9, comm); /* the stray */
    }
    MPI_Type_free(&pair);
}

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    const int steps = atoi(argv[1]);
    MPI_Comm odd;
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &odd);
    MPI_Comm_set_name(odd, "=cmd|\"a,b\"\n%s \xc3\xa9");
    MPI_Comm other;
    MPI_Comm_dup(MPI_COMM_WORLD, &other);

    /* This receive shares its wait with the last step's messages. */
    double late;
    MPI_Request requests[3];
    MPI_Irecv(&late, 1, MPI_DOUBLE, 1 - rank, 0, other, &requests[2]);
    for (int step = 0; step < steps; ++step) {
        MPI_Irecv(received, 1 + step % 3, MPI_DOUBLE, 1 - rank, step, MPI_COMM_WORLD, &requests[0]);
        MPI_Isend(sent, 1 + step % 3, MPI_DOUBLE, 1 - rank, step, MPI_COMM_WORLD, &requests[1]);
        if (step == steps - 1) MPI_Send(sent, 1, MPI_DOUBLE, 1 - rank, 0, other);
        MPI_Waitall(step == steps - 1 ? 3 : 2, requests, MPI_STATUSES_IGNORE); /* the wait */
        if (step % 1000 == 0) MPI_Barrier(MPI_COMM_WORLD);
    }
    oddly_placed(odd);
    oddities(other);
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}

#line 1 "@odd, file.c"
static void oddly_placed(MPI_Comm comm) {
    MPI_Sendrecv(sent, 1, MPI_DOUBLE, rank, 0, received, 1, MPI_DOUBLE, rank, 0, comm, MPI_STATUS_IGNORE);
}
