// Loops whose calls look alike to a tracer that remembers them, and are not. Rank 0 prints what each call should show.
#include <dlfcn.h>
#include <pthread.h>

#include "scenario.h"

static double sent[4096];
static double received[4096];

static int pick(int choices) {
    static unsigned state = 7;
    state = state * 1103515245 + 12345;
    return (int)(state >> 16) % choices;
}

static void expect(int number) {
    if (rank == 0) printf("%d\n", number);
}

// More counts than a thread keeps at hand, at moving addresses.
static void counts(void) {
    for (int call = 0; call < 3000; ++call) {
        const int count = 1 + pick(600);
        expect(count);
        MPI_Allreduce(sent + pick(100), received + pick(100), count, MPI_DOUBLE, MPI_SUM, WORLD);
    }
}

// One pair of arrays, changed in place. They mean nothing to the other rank, which passes garbage and null in turn.
static void count_vectors(void) {
    int each[2];
    int places[2];
    for (int call = 0; call < 400; ++call) {
        if (call == 0 || pick(2) == 0) {
            each[0] = pick(3);
            each[1] = pick(3);
        }
        places[0] = 0;
        places[1] = 10 + pick(2);
        const int* const garbage = call % 2 == 0 ? NULL : (const int*)8;
        MPI_Request request;
        expect(each[0] + each[1]);
        MPI_Igatherv(sent, each[rank], MPI_DOUBLE, received, rank == 0 ? each : garbage, rank == 0 ? places : garbage,
                     MPI_DOUBLE, 0, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

// MPI gives a freed type's handle to the next.
static void type_vectors(void) {
    const int ones[] = {1, 1};
    const int places[] = {0, 800};
    MPI_Datatype made = MPI_DATATYPE_NULL;
    int length = 0;
    for (int call = 0; call < 200; ++call) {
        if (call % 10 == 0) {
            if (call > 0) MPI_Type_free(&made);
            MPI_Type_contiguous(length = 2 + pick(5), MPI_DOUBLE, &made);
            MPI_Type_commit(&made);
        }
        const int derived = pick(2);
        const MPI_Datatype types[] = {derived ? made : MPI_DOUBLE, derived ? made : MPI_DOUBLE};
        expect(2 * (int)sizeof(double) * (derived ? length : 1));
        MPI_Alltoallw(sent, ones, places, types, received, ones, places, types, WORLD);
    }
    MPI_Type_free(&made);
}

static void late_overlap(void) {
    const int twos[] = {2, 2};
    int places[] = {0, 2};
    for (int call = 0; call < 100; ++call) {
        if (call == 90 && rank == 1) places[1] = 1;
        MPI_Allgatherv(sent, 2, MPI_DOUBLE, received, twos, places, MPI_DOUBLE, WORLD);
    }
}

// The stand-in for the driver reads from the memory what kind it is. To map memory anew takes a real driver a while.
static void devices(void) {
    static int memory[3];
    for (int call = 0; call < 3000; ++call) {
        if (call == 1000) EXPECT(dlopen(arguments[2], RTLD_LAZY));
        if (call % 500 == 0) {
            memory[0] = call >= 1000 && call != 2000 ? 2 : 0;
            memory[2] = call / 1000;
            usleep(1000);
        }
        expect(memory[0] == 0 ? -1 : memory[2]);
        MPI_Bcast(memory + (call < 1000 ? call % 2 + 1 : 0), 1, MPI_INT, 0, WORLD);
    }
}

// Each number makes another path to one call, from one depth.
static void innermost(int number) { MPI_Barrier(number == 0 ? WORLD : MPI_COMM_SELF); }

static void fork_1(int number) {
    if (number % 2 == 0) innermost(number / 2);
    if (number % 2 == 1) innermost(number / 2);
}

static void fork_2(int number) {
    if (number % 2 == 0) fork_1(number / 2);
    if (number % 2 == 1) fork_1(number / 2);
}

static void fork_3(int number) {
    if (number % 2 == 0) fork_2(number / 2);
    if (number % 2 == 1) fork_2(number / 2);
}

static void paths(void) {
    for (int call = 0; call < 400; ++call) {
        const int number = pick(8);
        expect(number);
        fork_3(number);
    }
}

enum { handed_over = 3000 };
static MPI_Request requests[handed_over];

static void* start_requests(void* unused) {
    for (int index = 0; index < handed_over; ++index)
        MPI_Iallreduce(sent + index, received + index, 1, MPI_DOUBLE, MPI_SUM, WORLD, &requests[index]);
    return unused;
}

// The thread that started the calls is gone when they complete.
static void threads(void) {
    pthread_t starter;
    pthread_create(&starter, NULL, start_requests, NULL);
    pthread_join(starter, NULL);
    for (int index = 0; index < handed_over; ++index) MPI_Wait(&requests[index], MPI_STATUS_IGNORE);
}

SCENARIOS(SCENARIO(counts), SCENARIO(count_vectors), SCENARIO(type_vectors), SCENARIO(late_overlap), SCENARIO(devices),
          SCENARIO(paths), SCENARIO(threads))
