// A ring of ranks that exchange their edges and reduce, for as many steps as the second argument says. Rank 1 commits
// the fault that the first names, in the step that the third names or else the last.
#include <mpi.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int rank;
static int size;
static const char* fault;
static int is_due;
static double edges[4][4];

static int commits(const char* name) { return rank == 1 && is_due && strcmp(fault, name) == 0; }

static void exchange(void) {
    MPI_Request requests[4];
    const int left = (rank + size - 1) % size;
    const int right = (rank + 1) % size;
    const int receiver = commits("skip") ? MPI_PROC_NULL : right;
    const int count = commits("length") ? 3 : 2;
    const int tag = commits("tag") ? 9 : 1;
    const int awaited_tag = commits("awaited_tag") ? 9 : 2;
    MPI_Datatype type = commits("type") ? MPI_INT64_T : MPI_DOUBLE;
    int done = 0;
    MPI_Irecv(edges[0], 2, MPI_DOUBLE, left, 1, MPI_COMM_WORLD, &requests[0]);             // from the left
    MPI_Irecv(edges[1], 2, MPI_DOUBLE, right, awaited_tag, MPI_COMM_WORLD, &requests[1]);  // from the right
    MPI_Isend(edges[2], count, type, receiver, tag, MPI_COMM_WORLD, &requests[2]);         // to the right
    MPI_Isend(edges[3], 2, MPI_DOUBLE, left, 2, MPI_COMM_WORLD, &requests[3]);             // to the left
    if (commits("reuse")) edges[3][0] += 1;
    if (commits("kill")) raise(SIGKILL);
    while (!done && strcmp(fault, "slow_polled") == 0) MPI_Testall(4, requests, &done, MPI_STATUSES_IGNORE);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    if (commits("leftover")) MPI_Send(edges[2], 1, MPI_DOUBLE, right, 5, MPI_COMM_WORLD);  // one more
}

static void exchange_persistently(void) {
    static MPI_Request requests[2];
    static int is_set_up;
    if (!is_set_up) {
        MPI_Recv_init(edges[0], 2, MPI_DOUBLE, (rank + size - 1) % size, 1, MPI_COMM_WORLD, &requests[0]);
        MPI_Send_init(edges[3], 2, MPI_DOUBLE, (rank + 1) % size, 1, MPI_COMM_WORLD, &requests[1]);
        is_set_up = 1;
    }
    MPI_Startall(2, requests);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    fault = argv[1];
    const int steps = atoi(argv[2]);
    const int is_slow = strncmp(fault, "slow", 4) == 0;
    for (int step = 0; step < steps; ++step) {
        is_due = step == (argc > 3 ? atoi(argv[3]) : steps - 1);
        if (is_slow && rank == 1) usleep(4000000 / steps);
        strcmp(fault, "slow_persistent") == 0 ? exchange_persistently() : exchange();
        // Work that all share, after which those who waited for rank 1 come last to the reduction.
        if (is_slow) usleep((rank == 1 ? 200000 : 400000) / steps);
        if (is_slow || step % 64 == 63) MPI_Allreduce(MPI_IN_PLACE, edges[2], 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
