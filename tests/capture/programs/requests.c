// Requests, threads, and ranks that wait for each other.
#include <pthread.h>
#include <semaphore.h>

#include "scenario.h"

static MPI_Request requests[3];
static int values[8];

static MPI_Request* begin(const char* label) {
    requests[0] = requests[2] = MPI_REQUEST_NULL;
    lockstep_label(label);
    MPI_Iallreduce(values, values + 1, 1, MPI_INT, MPI_SUM, WORLD, &requests[1]);
    return &requests[1];
}

static void completions(void) {
    int done = 0, index = 0, indexes[3];
    MPI_Status statuses[3];
    MPI_Wait(begin("Wait"), statuses);
    begin("Waitall"), MPI_Waitall(3, requests, statuses);
    begin("Waitany"), MPI_Waitany(3, requests, &index, statuses);
    begin("Waitsome"), MPI_Waitsome(3, requests, &done, indexes, statuses);
    for (begin("Test"), done = 0; !done;) MPI_Test(&requests[1], &done, statuses);
    for (begin("Testall"), done = 0; !done;) MPI_Testall(3, requests, &done, statuses);
    for (begin("Testany"), done = 0; !done;) MPI_Testany(3, requests, &index, &done, statuses);
    for (begin("Testsome"), done = 0; !done;) MPI_Testsome(3, requests, &done, indexes, statuses);
    for (begin("get_status"), done = 0; !done;) MPI_Request_get_status(requests[1], &done, statuses);
    MPI_Wait(&requests[1], statuses);
    const MPI_Request copy = *begin("copied handle");
    requests[2] = copy;
    MPI_Wait(&requests[2], statuses);

    // These are complete at once, and share one handle.
    MPI_Isend(values, 0, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[0]);
    MPI_Ibarrier(MPI_COMM_SELF, &requests[1]);
    MPI_Ibarrier(MPI_COMM_SELF, &requests[2]);
    MPI_Waitall(3, requests, statuses);

    // Buffers that adjoin, and an input that two calls read, do not overlap.
    MPI_Iallreduce(values, values + 2, 2, MPI_INT, MPI_SUM, WORLD, &requests[0]);
    MPI_Iallreduce(values, values + 4, 2, MPI_INT, MPI_SUM, WORLD, &requests[1]);
    MPI_Allreduce(values, values + 6, 2, MPI_INT, MPI_SUM, WORLD);
    MPI_Waitall(2, requests, statuses);
}

static void never_completed(void) {
    begin("forgotten");
    // So that it is over when MPI ends.
    PMPI_Wait(&requests[1], MPI_STATUS_IGNORE);
}

static void overlap_with_pending(void) {
    for (int round = 0; round < 2; ++round) {
        MPI_Iallreduce(values, values + 2, 2, MPI_INT, MPI_SUM, WORLD, &requests[0]);
        MPI_Allreduce(values + (round == 1 && rank == 1 ? 3 : 4), values + 6, 2, MPI_INT, MPI_SUM, WORLD);
        MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    }
}

static void overlap_in_one_call(void) {
    for (int round = 0; round < 2; ++round) {
        MPI_Allreduce(values, values + (round == 1 && rank == 1 ? 1 : 2), 2, MPI_INT, MPI_SUM, WORLD);
    }
}

struct Worker {
    pthread_t thread;
    sem_t may_start;
    MPI_Comm comm;
    struct Worker* next;
};

static void* work(void* argument) {
    struct Worker* worker = argument;
    sem_wait(&worker->may_start);
    MPI_Barrier(MPI_COMM_SELF);
    if (worker->next) sem_post(&worker->next->may_start);
    for (int round = 0; round < 100; ++round) {
        MPI_Request request;
        int value = 1;
        MPI_Iallreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, worker->comm, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, worker->comm);
        EXPECT(value == size * size);
    }
    return NULL;
}

// The thread that was created last makes the first call.
static void threads(void) {
    const char* names[] = {"first", "second", "third"};
    struct Worker workers[LENGTH(names)];
    for (int index = 0; index < LENGTH(names); ++index) {
        workers[index].next = index > 0 ? &workers[index - 1] : NULL;
        sem_init(&workers[index].may_start, 0, 0);
        MPI_Comm_dup(WORLD, &workers[index].comm);
        MPI_Comm_set_name(workers[index].comm, names[index]);
        pthread_create(&workers[index].thread, NULL, work, &workers[index]);
    }
    sem_post(&workers[LENGTH(names) - 1].may_start);
    for (int index = 0; index < LENGTH(names); ++index) pthread_join(workers[index].thread, NULL);
}

// Each rank blocks on the next in another way. Ranks of `reversed` are not world ranks.
static void cycle(void) {
    MPI_Comm reversed;
    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    const int next = size - 1 - (rank + 1) % size;
    if (rank == 0) MPI_Recv(values, 1, MPI_INT, next, 10, reversed, MPI_STATUS_IGNORE);
    if (rank == 1) MPI_Ssend(values, 1, MPI_INT, next, 11, reversed);
    if (rank == 2) MPI_Probe(next, 12, reversed, MPI_STATUS_IGNORE);
    if (rank == 3)
        MPI_Sendrecv(values, 1, MPI_INT, next, 13, values + 1, 1, MPI_INT, next, 14, reversed, MPI_STATUS_IGNORE);
    if (rank == 4) MPI_Recv_init(values, 1, MPI_INT, next, 15, reversed, requests), MPI_Start(requests);
    if (rank == 4) MPI_Wait(requests, MPI_STATUS_IGNORE);
}

// Rank 1 has rank 0's message and waits only for rank 2, which is slow. That is no cycle with rank 0.
static void half_done_waitall(void) {
    MPI_Status statuses[2];
    if (rank == 0) MPI_Send(values, 1, MPI_INT, 1, 0, WORLD);
    if (rank == 1) {
        MPI_Irecv(values, 1, MPI_INT, 0, 0, WORLD, &requests[0]);
        MPI_Irecv(values + 1, 1, MPI_INT, 2, 0, WORLD, &requests[1]);
        MPI_Waitall(2, requests, statuses);  // half done
    }
    if (rank == 2) sleep(600);
    MPI_Barrier(WORLD);
}

// Rank 1 sends only once rank 0 has received, which rank 0 leaves to MPI's progress while it is in the guard.
static void progress_in_guard(void) {
    enum { count = 1 << 20 };
    char* message = calloc(count, 1);
    if (rank == 0) MPI_Irecv(message, count, MPI_CHAR, 1, 0, WORLD, requests);
    if (rank == 1) MPI_Ssend(message, count, MPI_CHAR, 0, 0, WORLD);
    MPI_Barrier(WORLD);
    if (rank == 0) MPI_Wait(requests, MPI_STATUS_IGNORE);

    // If the nonblocking call blocked, the message could not be sent.
    if (rank == 1) MPI_Recv(values, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Ibarrier(WORLD, requests);
    if (rank == 0) MPI_Send(values, 1, MPI_INT, 1, 0, WORLD);
    MPI_Barrier(WORLD);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
}

SCENARIOS(SCENARIO(completions), SCENARIO(never_completed), SCENARIO(overlap_with_pending),
          SCENARIO(overlap_in_one_call), SCENARIO(threads), SCENARIO(cycle), SCENARIO(half_done_waitall),
          SCENARIO(progress_in_guard))
