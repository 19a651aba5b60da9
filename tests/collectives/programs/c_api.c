// Uses the C API as a C program would, on 3 ranks.
#include <lockstep/collectives.h>
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

#include "expect.h"

static DLTensor ints(int* data, int ndim, int64_t* shape, int64_t* strides) {
    const DLTensor tensor = {data, {kDLCPU, 0}, ndim, {kDLInt, 32, 1}, shape, strides, 0};
    return tensor;
}

static void reduces_a_transposed_input(void) {
    int in[6] = {0, 1, 2, 3, 4, 5}, out[6];
    int64_t shape[] = {3, 2}, strides[] = {1, 3};
    const DLTensor input = ints(in, 2, shape, strides), output = ints(out, 2, shape, NULL);
    EXPECT(lockstep_all_reduce(NULL, &input, &output, LOCKSTEP_SUM, NULL) == LOCKSTEP_OK);  // transposed
    EXPECT(out[1] == 9 && out[2] == 3 && in[1] == 1);
}

static void gathers_into_new_memory(void) {
    int own[2] = {rank, rank};
    int64_t rows = rank, lengths[3];
    const DLTensor input = ints(own, 1, &rows, NULL);
    lockstep_output output = {.lengths = lengths};
    EXPECT(lockstep_gather(NULL, &input, &output, lockstep_world_rank(1), NULL) == LOCKSTEP_OK);
    EXPECT(lengths[0] == 0 && lengths[2] == 2 && (output.result != NULL) == (rank == 1));
    if (rank != 1) return;
    EXPECT(output.result->dl_tensor.shape[0] == 3 && ((int*)output.result->dl_tensor.data)[2] == 2);
    output.result->deleter(output.result);
}

static void works_on_a_subgroup(void) {
    const int members[] = {2, 1};
    lockstep_group *world = NULL, *pair = NULL;
    EXPECT(lockstep_group_of(MPI_COMM_WORLD, &world) == LOCKSTEP_OK && lockstep_group_own_rank(world) == rank);
    EXPECT(lockstep_group_create(world, members, 2, &pair) == LOCKSTEP_OK);
    EXPECT(lockstep_group_size(pair) == 2 && lockstep_group_contains(pair, 2) && !lockstep_group_contains(pair, 0));
    int value = rank;
    EXPECT(lockstep_agree(pair, &value, sizeof value, lockstep_group_rank(0), NULL) == LOCKSTEP_OK);
    EXPECT(value == (rank == 0 ? 0 : 2));
    lockstep_group_free(pair);
    lockstep_group_free(world);
}

static void keeps_halos(void) {
    const lockstep_grid_description description = {
        .shape = {4, 1, 1}, .dtype = {kDLInt, 32, 1}, .overlap = 1, .periodic = 1};
    lockstep_grid* grid = NULL;
    EXPECT(lockstep_grid_create(NULL, &description, NULL, &grid, NULL) == LOCKSTEP_OK);
    int* cells = lockstep_grid_local(grid).data;
    for (int plane = 0; plane < lockstep_grid_planes(grid); ++plane)
        cells[1 + plane] = (int)lockstep_grid_first_plane(grid) + plane;
    EXPECT(lockstep_grid_synchronize(grid, NULL) == LOCKSTEP_OK);
    EXPECT(cells[0] == (rank == 0 ? 3 : rank));
    lockstep_grid_free(grid);
}

static void fails_on_every_rank(void) {
    int value = 1;
    int64_t one = 1;
    DLTensor tensor = ints(&value, 1, &one, NULL);
    EXPECT(lockstep_all_reduce(NULL, &tensor, NULL, rank ? LOCKSTEP_SUM : LOCKSTEP_MAX, NULL) == LOCKSTEP_MISMATCH);
    EXPECT(lockstep_all_reduce(NULL, rank ? &tensor : NULL, NULL, LOCKSTEP_SUM, NULL) == LOCKSTEP_INVALID_ARGUMENT);
    EXPECT(strcmp(lockstep_last_error(), "rank 0: all_reduce: the tensor is missing") == 0);
    if (rank == 2) tensor.dtype.bits = 24;
    EXPECT(lockstep_all_reduce(NULL, &tensor, NULL, LOCKSTEP_SUM, NULL) == LOCKSTEP_UNSUPPORTED);
    EXPECT(strstr(lockstep_last_error(), "rank 2: all_reduce: there is no dtype") && value == 1);
}

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    reduces_a_transposed_input();
    gathers_into_new_memory();
    works_on_a_subgroup();
    keeps_halos();
    if (argc > 1) fails_on_every_rank();
    printf("right on rank %d\n", rank);
    return MPI_Finalize();
}
