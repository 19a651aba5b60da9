/* A job with messages and hardly a collective, for the viewer's tests: pipeline STORY STEPS. It needs two ranks. */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char* story;
static float values[4];

static int is(const char* name) { return strcmp(story, name) == 0; }

static void produce(int is_last) {
    const int count = is("long") && is_last ? 3 : 2;
    const int tag = is("tag") && is_last ? 7 : 1;
    if (is("slow")) usleep(300000);
    if (!is("deadlock") || !is_last) MPI_Send(values, count, MPI_FLOAT, 1, tag, MPI_COMM_WORLD); /* the send */
    MPI_Recv(values, 1, MPI_FLOAT, 1, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);                     /* the answer */
}

static void consume(void) {
    MPI_Recv(values, 2, MPI_FLOAT, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* the receive */
    MPI_Send(values, 1, MPI_FLOAT, 0, 2, MPI_COMM_WORLD);
}

/* A wrong type amid more calls than the viewer shows at once. */
static void amid_calls(int rank) {
    for (int call = 0; call < 2400000; ++call) {
        if (call == 1000000 && rank == 0) MPI_Send(values, 2, MPI_INT, 1, 3, MPI_COMM_WORLD);
        if (call == 1000000 && rank == 1) MPI_Recv(values, 2, MPI_FLOAT, 0, 3, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Barrier(call % 1000 == 0 ? MPI_COMM_WORLD : MPI_COMM_SELF);
    }
}

int main(int argc, char** argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    story = argv[1];
    const int steps = atoi(argv[2]);
    if (is("amid")) amid_calls(rank);
    if (is("barrier")) MPI_Barrier(MPI_COMM_WORLD);
    for (int step = 0; step < steps; ++step) rank == 0 ? produce(step == steps - 1) : consume();
    return MPI_Finalize();
}
