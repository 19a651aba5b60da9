// Rank 0 hands out tasks, and listens for an alarm all along. Rank 2 commits the named fault with its first task.
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

enum { task_tag, result_tag, alarm_tag, stop_tag, tasks = 200 };
static int value;

static void serve(int workers) {
    int alarm = 0;
    int handed_out = 0;
    MPI_Request listener;
    MPI_Status status;
    MPI_Irecv(&alarm, 1, MPI_INT, MPI_ANY_SOURCE, alarm_tag, MPI_COMM_WORLD, &listener);
    while (handed_out < workers) MPI_Send(&value, 1, MPI_INT, ++handed_out, task_tag, MPI_COMM_WORLD);
    for (int done = 0; done < tasks; ++done) {
        MPI_Probe(MPI_ANY_SOURCE, result_tag, MPI_COMM_WORLD, &status);
        MPI_Recv(&value, 1, MPI_INT, status.MPI_SOURCE, result_tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (handed_out++ < tasks) MPI_Send(&value, 1, MPI_INT, status.MPI_SOURCE, task_tag, MPI_COMM_WORLD);
    }
    for (int worker = 1; worker <= workers; ++worker) MPI_Send(&value, 1, MPI_INT, worker, stop_tag, MPI_COMM_WORLD);
    MPI_Cancel(&listener);
    MPI_Wait(&listener, MPI_STATUS_IGNORE);
}

static void work(const char* fault) {
    for (MPI_Status status;;) {
        MPI_Recv(&value, 1, MPI_INT, 0, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
        if (status.MPI_TAG == stop_tag) return;
        if (strcmp(fault, "crash") == 0) abort();
        MPI_Send(&value, 1, MPI_INT, 0, strcmp(fault, "tag") == 0 ? task_tag : result_tag, MPI_COMM_WORLD);  // result
    }
}

int main(int argc, char** argv) {
    int rank = 0;
    int size = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    rank == 0 ? serve(size - 1) : work(rank == 2 ? argv[1] : "");
    return MPI_Finalize();
}
