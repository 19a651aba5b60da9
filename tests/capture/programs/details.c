// Annotations, stacks, devices and payloads.
#include <lockstep/composite.h>
#include <math.h>

#include "scenario.h"

static float grid[6];
static float sums[6];

static void annotations(void) {
    const int64_t shape[] = {2, 3};
    for (int round = 0; round < 3; ++round) {
        lockstep_step();
        if (round == 1) lockstep_buffer(grid, "grid", 2, shape, NULL), lockstep_label("it's \"100%s\"");
        MPI_Allreduce(grid, sums, 6, MPI_FLOAT, MPI_SUM, WORLD);
    }
    const struct lockstep_composite_tensor tensor = {grid, "float32", 2, shape, NULL, -1};
    const MPI_Comm comm = WORLD;
    const struct lockstep_composite whole = {sizeof whole, "allreduce", &comm, &tensor, NULL, "max", .in_place = 1};
    lockstep_label("whole");
    lockstep_composite_begin(&whole);
    for (int half = 0; half < 2; ++half) {
        lockstep_composite_begin(&whole);
        MPI_Allreduce(MPI_IN_PLACE, grid + 3 * half, 3, MPI_FLOAT, MPI_MAX, WORLD);
        lockstep_composite_end(NULL);
    }
    lockstep_composite_end(NULL);
    MPI_Barrier(WORLD);
}

static void transposed(void) {
    const int64_t shape[] = {2, 3}, strides[] = {1, 2};
    lockstep_buffer(grid, "grid", 2, shape, rank == 1 ? strides : NULL);
    MPI_Allreduce(MPI_IN_PLACE, grid, 6, MPI_FLOAT, MPI_SUM, WORLD);
}

static void wrapper(void) { MPI_Barrier(WORLD); }
static void first_caller(void) { wrapper(); }
static void second_caller(void) { wrapper(); }
static void stacks(void) {
    first_caller();
    second_caller();
}

// The stand-in driver reads the kind of memory from the memory itself.
static void devices(void) {
    static int memory[][3] = {{0, 0, -2}, {2, 0, 3}, {1, 0, 0}, {2, 1, 1}, {0, 0, -2}};
    for (int index = 0; index < LENGTH(memory); ++index) {
        if (index == 1) EXPECT(!dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD) && dlopen(arguments[2], RTLD_LAZY));
        MPI_Bcast(memory[index], 1, MPI_INT, 0, WORLD);
    }
}

// The two sides lay the same numbers out differently.
static void layouts(void) {
    enum { count = 20000 };
    static double numbers[2 * count];
    MPI_Datatype every_other;
    MPI_Type_vector(count, 1, 2, MPI_DOUBLE, &every_other);
    MPI_Type_commit(&every_other);
    // What lies in the gaps is no part of the data.
    for (int index = 0; index < 2 * count; ++index) numbers[index] = index % 2 ? NAN : index;
    MPI_Bcast(numbers, rank == 0 ? 1 : count, rank == 0 ? every_other : MPI_DOUBLE, 0, WORLD);
    MPI_Bcast(numbers, rank == 0 ? 1 : count, rank == 0 ? every_other : MPI_DOUBLE, 1, WORLD);
    grid[0] = INFINITY;
    MPI_Allreduce(grid, sums, 6, MPI_FLOAT, MPI_MIN, WORLD);
}

static void non_finite(void) {
    enum { count = 10001 };
    static double numbers[count];
    grid[4] = rank == 1 && strcmp(arguments[2], "infinity") == 0 ? -INFINITY : 3e38;
    numbers[count - 1] = rank == 1 && strcmp(arguments[2], "nan") == 0 ? NAN : 1e308;
    MPI_Allreduce(grid, sums, 5, MPI_FLOAT, MPI_SUM, WORLD);
    MPI_Allreduce(MPI_IN_PLACE, numbers, count, MPI_DOUBLE, MPI_SUM, WORLD);
}

static void changed_in_flight(void) {
    MPI_Request request;
    MPI_Iallreduce(grid, sums, 6, MPI_FLOAT, MPI_SUM, WORLD, &request);
    if (rank == 1) grid[5] = 1;
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

// Call N sends N + 1 chars, so the sizes of the data tell which calls kept theirs.
static void sized_calls(void) {
    static char text[] = "abcdefgh";
    for (int call = 0; call < 6; ++call) {
        if (call == 1) lockstep_label("wanted");
        MPI_Bcast(text, call + 1, MPI_CHAR, 0, WORLD);
    }
    MPI_Bcast(text, 7, MPI_CHAR, 0, WORLD);
}

SCENARIOS(SCENARIO(annotations), SCENARIO(transposed), SCENARIO(stacks), SCENARIO(devices), SCENARIO(layouts),
          SCENARIO(non_finite), SCENARIO(changed_in_flight), SCENARIO(sized_calls))
