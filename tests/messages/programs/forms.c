// Each way to pass a message from rank 0 to rank 1, named by the argument.
#include <mpi.h>
#include <string.h>

static int rank;
static int out[8] = {1, 2, 3, 4, 5, 6, 7, 8};
static int in[8];
static MPI_Request requests[2];
static MPI_Message matched;
static MPI_Status status;
#define WORLD MPI_COMM_WORLD

static void sends(void) {
    static char room[4096];
    MPI_Buffer_attach(room, sizeof room);
    MPI_Send(out, 1, MPI_INT, 1, 1, WORLD);  // the first send
    MPI_Ssend(out, 2, MPI_INT, 1, 2, WORLD);
    MPI_Bsend(out, 3, MPI_INT, 1, 3, WORLD);
    MPI_Isend(out, 4, MPI_INT, 1, 4, WORLD, &requests[0]);
    MPI_Issend(out, 5, MPI_INT, 1, 5, WORLD, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Send_init(out, 6, MPI_INT, 1, 6, WORLD, requests);
    for (int round = 0; round < 2; ++round) {
        MPI_Start(requests);
        MPI_Wait(requests, &status);
    }
    MPI_Request_free(requests);
    MPI_Send(out, 8, MPI_INT, MPI_PROC_NULL, 9, WORLD);
}

static void receives(void) {
    int found = 0;
    MPI_Recv(in, 8, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, MPI_STATUS_IGNORE);
    MPI_Mprobe(0, MPI_ANY_TAG, WORLD, &matched, MPI_STATUS_IGNORE);
    MPI_Mrecv(in, 2, MPI_INT, &matched, MPI_STATUS_IGNORE);  // the matched receive
    while (!found) MPI_Improbe(MPI_ANY_SOURCE, 3, WORLD, &found, &matched, &status);
    MPI_Imrecv(in, 3, MPI_INT, &matched, requests);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
    MPI_Irecv(in, 4, MPI_INT, MPI_ANY_SOURCE, 4, WORLD, requests);
    for (found = 0; !found;) MPI_Test(requests, &found, MPI_STATUS_IGNORE);
    MPI_Probe(0, 5, WORLD, &status);
    MPI_Recv(in, 5, MPI_INT, 0, 5, WORLD, &status);
    MPI_Recv_init(in, 6, MPI_INT, 0, MPI_ANY_TAG, WORLD, requests);
    for (int round = 0; round < 2; ++round) {
        MPI_Startall(1, requests);
        MPI_Waitany(1, requests, &found, MPI_STATUS_IGNORE);
    }
    MPI_Request_free(requests);
    MPI_Irecv(in, 7, MPI_INT, 0, 7, WORLD, requests);
    MPI_Cancel(requests);
    MPI_Wait(requests, &status);
}

static void exchanges(void) {
    MPI_Sendrecv(out, 1, MPI_INT, 1 - rank, 1, in, 2, MPI_INT, MPI_ANY_SOURCE, 1, WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv_replace(in, 3, MPI_INT, 1 - rank, 2, 1 - rank, 2, WORLD, &status);
#if MPI_VERSION >= 4
    MPI_Isendrecv(out, 4, MPI_INT, 1 - rank, 3, in, 4, MPI_INT, 1 - rank, 3, WORLD, requests);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
    MPI_Sendrecv_c(out, 5, MPI_INT, 1 - rank, 4, in, 5, MPI_INT, 1 - rank, 4, WORLD, &status);
#endif
}

// Each rank is rank 0 of its group, and sends a type that the other misreads.
static void across_groups(void) {
    MPI_Comm between;
    MPI_Intercomm_create(MPI_COMM_SELF, 0, WORLD, 1 - rank, 0, &between);
    MPI_Sendrecv(out, 1, rank == 0 ? MPI_INT : MPI_FLOAT, 0, 0, in, 1, MPI_INT, 0, 0, between, &status);
}

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    if (strcmp(argv[1], "one_way") == 0) rank == 0 ? sends() : receives();
    if (strcmp(argv[1], "exchanges") == 0) exchanges();
    if (strcmp(argv[1], "across_groups") == 0) across_groups();
    return MPI_Finalize();
}
