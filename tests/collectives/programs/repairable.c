// Plain MPI calls that need a repair, each checked against the evident result. usage: repairable CASE
#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "expect.h"

enum { RANKS = 3, RANK_SUM = 3, GAP = -7 };

// Items of two int64 with a gap after each.
static MPI_Datatype spaced_pair(void) {
    MPI_Datatype pair, spaced;
    MPI_Type_vector(2, 1, 2, MPI_INT64_T, &pair);
    MPI_Type_create_resized(pair, 0, 4 * sizeof(int64_t), &spaced);
    MPI_Type_commit(&spaced);
    return spaced;
}

static void fill_spaced(int64_t* values, int length) {
    for (int i = 0; i < length; ++i) values[i] = i % 2 ? GAP : 10 * i + rank;
}

static void derived_type(void) {
    const MPI_Datatype spaced = spaced_pair();
    int64_t in[12], out[12];
    for (int round = 0; round < 2; ++round) {
        fill_spaced(in, 12);
        MPI_Allreduce(MPI_IN_PLACE, in, 3, spaced, MPI_SUM, MPI_COMM_WORLD);  // repaired twice
        for (int i = 0; i < 12; ++i) EXPECT(in[i] == (i % 2 ? GAP : 10 * i * RANKS + RANK_SUM));
    }
    fill_spaced(in, 12);
    fill_spaced(out, 12);
    MPI_Reduce(in, rank == 2 ? out : NULL, 3, spaced, MPI_MAX, 2, MPI_COMM_WORLD);
    MPI_Scan(in, out, 3, spaced, MPI_SUM, MPI_COMM_WORLD);
    EXPECT(out[2] == 20 * (rank + 1) + rank * (rank + 1) / 2 && out[3] == GAP);
    fill_spaced(out, 12);
    MPI_Exscan(in, out, 3, spaced, MPI_MAX, MPI_COMM_WORLD);
    EXPECT(out[10] == 100 + (rank == 0 ? 0 : rank - 1));
    MPI_Reduce_scatter_block(in, out, 1, spaced, MPI_SUM, MPI_COMM_WORLD);
    EXPECT(out[2] == 10 * (4 * rank + 2) * RANKS + RANK_SUM);
    const int counts[RANKS] = {0, 2, 1};
    MPI_Reduce_scatter(MPI_IN_PLACE, in, counts, spaced, MPI_MIN, MPI_COMM_WORLD);
    EXPECT(in[2] == (rank == 2 ? 100 : 20) && in[3] == GAP);

    // Only rank 1 sees anything to repair here.
    fill_spaced(in, 12);
    MPI_Allreduce(MPI_IN_PLACE, in, rank == 1 ? 1 : 2, rank == 1 ? spaced : MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
    EXPECT(in[0] == RANK_SUM && in[rank == 1 ? 2 : 1] == 21 + 2 * GAP);

    MPI_Datatype half;
    const int size = 12, cyclic = MPI_DISTRIBUTE_CYCLIC, block = 1, parts = 2;
    MPI_Type_create_darray(parts, 0, 1, &size, &cyclic, &block, &parts, MPI_ORDER_C, MPI_INT64_T, &half);
    MPI_Type_commit(&half);
    fill_spaced(in, 12);
    MPI_Allreduce(MPI_IN_PLACE, in, 1, half, MPI_BOR, MPI_COMM_WORLD);
    EXPECT(in[4] == (40 | 41 | 42) && in[5] == GAP);
}

static void aliased(void) {
    int values[RANKS + 1] = {rank, rank, rank, rank}, apart[RANKS];
    MPI_Allreduce(values, values, RANKS, MPI_INT, MPI_SUM, MPI_COMM_WORLD);  // same buffer
    EXPECT(values[0] == RANK_SUM && values[2] == RANK_SUM);
    values[rank] = 10 + rank;
    MPI_Allgather(&values[rank], 1, MPI_INT, values, 1, MPI_INT, MPI_COMM_WORLD);
    EXPECT(values[0] == 10 && values[2] == 12);
    // Only rank 0 aliases, and only partly.
    for (int i = 0; i < RANKS; ++i) values[i] = 10 * rank + i;
    int* received = rank == 0 ? values + 1 : apart;
    MPI_Alltoall(values, 1, MPI_INT, received, 1, MPI_INT, MPI_COMM_WORLD);
    for (int i = 0; i < RANKS; ++i) EXPECT(received[i] == 10 * i + rank);
}

static void unsigned_min_max(void) {
    unsigned long mine = rank == 1 ? ULONG_MAX : (unsigned long)rank + 5, top = 0;
    MPI_Allreduce(&mine, &top, 1, MPI_UNSIGNED_LONG, MPI_MAX, MPI_COMM_WORLD);  // top bit set
    EXPECT(top == ULONG_MAX && mine != 0);
    uint8_t least = rank == 0 ? 200 : 100 + rank;
    MPI_Scan(MPI_IN_PLACE, &least, 1, MPI_UINT8_T, MPI_MIN, MPI_COMM_WORLD);
    EXPECT(least == (rank == 0 ? 200 : 101));
}

static void in_place_reduce(void) {
    static double values[4096];
    for (int i = 0; i < 4096; ++i) values[i] = rank + i;
    MPI_Reduce(rank == 1 ? MPI_IN_PLACE : values, values, 4096, MPI_DOUBLE, MPI_SUM, 1, MPI_COMM_WORLD);  // root 1
    EXPECT(values[4095] == (rank == 1 ? RANKS * 4095 + RANK_SUM : rank + 4095));
}

static void non_member(void) {
    MPI_Comm evens;
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2 ? MPI_UNDEFINED : 0, rank, &evens);
    int gathered[2] = {GAP, GAP};
    MPI_Allgather(&rank, 1, MPI_INT, gathered, 1, MPI_INT, evens);  // by every rank
    EXPECT(gathered[1] == (rank % 2 ? GAP : 2));
    if (evens != MPI_COMM_NULL) MPI_Comm_free(&evens);
}

static void pad(void) {
    float values[4] = {2, 3, 4, GAP};
    MPI_Allreduce(MPI_IN_PLACE, values, rank + 1, MPI_FLOAT, MPI_PROD, MPI_COMM_WORLD);  // ragged
    EXPECT(values[0] == 8 && values[1] == (rank > 0 ? 9 : 3) && values[2] == 4 && values[3] == GAP);
    int one = 1, total = 0;
    MPI_Allreduce(&one, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    EXPECT(total == RANKS);
}

// With the GPU stand-in preloaded. Rank 1 keeps to host memory.
static void* (*device_allocate)(int64_t, int);
static void (*device_upload)(void*, const void*, int64_t, void*);
static void (*device_wait)(void*);
static void (*device_peek)(void*, const void*, int64_t);
enum { SLOTS = 8 };

static int* placed(int first) {
    int values[SLOTS];
    for (int i = 0; i < SLOTS; ++i) values[i] = first + i;
    if (rank == 1) return memcpy(malloc(sizeof values), values, sizeof values);
    int* memory = device_allocate(sizeof values, 1);
    device_upload(memory, values, sizeof values, NULL);
    device_wait(NULL);
    return memory;
}

static int at(const int* memory, int index) {
    int value;
    device_peek(&value, memory + index, sizeof value);
    return value;
}

static void device(void) {
    *(void**)&device_allocate = dlsym(RTLD_DEFAULT, "stand_in_allocate");
    *(void**)&device_upload = dlsym(RTLD_DEFAULT, "stand_in_upload");
    *(void**)&device_wait = dlsym(RTLD_DEFAULT, "stand_in_wait");
    *(void**)&device_peek = dlsym(RTLD_DEFAULT, "stand_in_peek");
    int *in = placed(10 * rank), *out = placed(-100);
    MPI_Allreduce(in, out, 2, MPI_INT, MPI_SUM, MPI_COMM_WORLD);  // on the device
    EXPECT(at(out, 1) == 10 * RANK_SUM + RANKS && at(out, 2) == -98);
    const int ones[RANKS] = {1, 1, 1}, places[RANKS] = {7, 3, 5};
    MPI_Allgatherv(in, 1, MPI_INT, out, ones, places, MPI_INT, MPI_COMM_WORLD);
    EXPECT(at(out, 7) == 0 && at(out, 3) == 10 && at(out, 4) == -96 && at(out, 5) == 20);
    MPI_Scatter(in, 2, MPI_INT, out, 2, MPI_INT, 2, MPI_COMM_WORLD);
    EXPECT(at(out, 1) == 21 + 2 * rank);
    MPI_Comm ring;
    const int size = RANKS, periodic = 1;
    MPI_Cart_create(MPI_COMM_WORLD, 1, &size, &periodic, 0, &ring);
    MPI_Neighbor_allgather(in, 1, MPI_INT, out, 1, MPI_INT, ring);
    EXPECT(at(out, 1) == 10 * ((rank + 1) % RANKS));
    MPI_Comm_free(&ring);
    MPI_Reduce(rank == 2 ? MPI_IN_PLACE : in, in, 1, MPI_INT, MPI_SUM, 2, MPI_COMM_WORLD);
    MPI_Bcast(in, 1, MPI_INT, 2, MPI_COMM_WORLD);
    EXPECT(at(in, 0) == 10 * RANK_SUM);
}

// 2^31 + 2^16 elements, on two ranks.
static void huge_derived_type(void) {
    const int64_t row = 1 << 16, rows = (1 << 15) + 1;
    int8_t* values = memset(malloc(row * rows), rank + 1, row * rows);
    values[row * rows - 1] = 20;
    MPI_Datatype type;
    MPI_Type_contiguous(row, MPI_INT8_T, &type);
    MPI_Type_commit(&type);
    MPI_Allreduce(MPI_IN_PLACE, values, rows, type, MPI_SUM, MPI_COMM_WORLD);
    EXPECT(values[0] == 3 && memcmp(values, values + 1, row * rows - 2) == 0 && values[row * rows - 1] == 40);
}

int main(int argc, char** argv) {
    const struct {
        const char* name;
        void (*run)(void);
    } cases[] = {{"derived-type", derived_type},
                 {"aliased", aliased},
                 {"unsigned-min-max", unsigned_min_max},
                 {"in-place-reduce", in_place_reduce},
                 {"non-member", non_member},
                 {"pad", pad},
                 {"device", device},
                 {"huge", huge_derived_type}};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; ++i) {
        if (strcmp(cases[i].name, argv[1]) != 0) continue;
        cases[i].run();
        printf("right on rank %d\n", rank);
    }
    return MPI_Finalize();
}
