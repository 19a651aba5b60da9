/* Small jobs for the viewer's tests: stories STORY [GATE]. They need four ranks. */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int rank;
static float input[100];
static float output[100];

static void sum(int count) { MPI_Allreduce(input, output, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD); /* the sum */ }

static void short_batch(void) {
    for (int step = 0; step < 40; ++step) sum(step == 38 && rank == 2 ? 77 : 100);
}

/* Small broadcasts are buffered, so the job runs on after each of these faults. */
static void slips(void) {
    MPI_Comm stray;
    MPI_Comm skipped;
    MPI_Comm_dup(MPI_COMM_WORLD, &stray);
    MPI_Comm_dup(MPI_COMM_WORLD, &skipped);
    for (int step = 0; step < 4; ++step) {
        if (step == 1 && rank == 0) MPI_Bcast(input, 1, MPI_FLOAT, 0, stray);
        MPI_Barrier(stray);
        if (step != 2 || rank != 3) MPI_Bcast(input, 1, MPI_FLOAT, 0, skipped);
        MPI_Barrier(skipped);
    }
    MPI_Comm_free(&stray);
    MPI_Comm_free(&skipped);
}

static void uneven_exchange(void) {
    const int offsets[4] = {0, 10, 20, 30};
    const int sent[4] = {3, 3, 3, 3};
    const int expected[4] = {3, rank == 2 ? 5 : 3, 3, 3};
    for (int index = 0; index < 100; ++index) input[index] = (float)(1000 * rank + index);
    MPI_Alltoallv(input, sent, offsets, MPI_FLOAT, output, expected, offsets, MPI_FLOAT, MPI_COMM_WORLD);
}

static void outsiders(void) {
    MPI_Comm even;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2 == 0 ? 0 : MPI_UNDEFINED, rank, &even);
    MPI_Bcast(input, 1, MPI_FLOAT, 0, even);
}

static void wrong_type(void) {
    for (int index = 0; index < 6; ++index) input[index] = (float)(10 + index);
    if (rank == 0) MPI_Send(input, 6, MPI_FLOAT, 1, 0, MPI_COMM_WORLD);
    if (rank == 1) MPI_Recv(output, 8, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* This one needs eight ranks, of which the last goes on. */
static void ring(void) {
    if (rank == 7) return;
    MPI_Recv(input, 1, MPI_FLOAT, (rank + 1) % 7, 100 + rank, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* the ring */
}

/* More calls than the viewer loads at each refresh, and quickly, since no rank waits for another. */
/* Three pages at least, however they are cut: the viewer shows a finding's page together with the one before. */
static void marathon(void) {
    for (int step = 0; step < 250000; ++step) MPI_Barrier(MPI_COMM_SELF);
}

static void work_until(const char* gate) {
    for (int open = 0; !open; usleep(20000)) {
        open = access(gate, F_OK) == 0;
        MPI_Bcast(&open, 1, MPI_INT, 0, MPI_COMM_WORLD);
    }
}

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    const char* story = argv[1];
    if (strcmp(story, "slips_before_marathon") == 0) slips();
    if (argc > 2) work_until(argv[2]);
    if (strcmp(story, "short_batch") == 0) short_batch();
    if (strcmp(story, "slips") == 0) slips();
    if (strcmp(story, "outsiders") == 0) outsiders();
    if (strcmp(story, "uneven_exchange") == 0) uneven_exchange();
    if (strcmp(story, "wrong_type") == 0) wrong_type();
    if (strcmp(story, "ring") == 0) ring();
    if (strcmp(story, "early_exit") == 0 && rank == 2) exit(3); /* the early exit */
    if (strcmp(story, "bad_pointer") == 0)
        MPI_Allreduce(rank == 2 ? (void*)16 : input, output, 100, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    if (strstr(story, "marathon") != NULL) marathon();
    if (strstr(story, "absent") != NULL && rank == 1) sleep(600);
    if (strcmp(story, "crash") == 0 && rank == 2) *(volatile int*)0 = 1; /* the crash */
    if (strcmp(story, "cycle") == 0 && rank == 1)
        MPI_Recv(input, 1, MPI_FLOAT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD); /* the last barrier */
    MPI_Finalize();
    return strcmp(story, "bad_status") == 0 && rank == 2;
}
