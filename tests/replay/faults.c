/* Faulty calls on 4 ranks, one for each word that the program takes as its argument. */
#include <mpi.h>
#include <string.h>

static int me, in[64], out[64];
static const int pairs[] = {2, 2, 2, 2}, apart[] = {0, 8, 16, 24};

static void wrong_root(void) { MPI_Bcast(in, 4, MPI_INT, me == 3 ? 3 : 1, MPI_COMM_WORLD); }

static void wrong_operation(void) { MPI_Allreduce(in, out, 4, MPI_INT, me == 1 ? MPI_MAX : MPI_SUM, MPI_COMM_WORLD); }

static void short_block(void) {
    const int expected[] = {2, 2, me == 1 ? 1 : 2, 2};
    MPI_Alltoallv(in, pairs, apart, MPI_INT, out, expected, apart, MPI_INT, MPI_COMM_WORLD);
}

static void on_half(void) {
    MPI_Comm half;
    MPI_Comm_split(MPI_COMM_WORLD, me % 2, -me, &half);
    MPI_Allgather(in, me == 3 ? 3 : 2, MPI_INT, out, me == 3 ? 3 : 2, MPI_INT, half);
}

static void crossed_order(void) {
    MPI_Comm second;
    MPI_Comm_dup(MPI_COMM_WORLD, &second);
    if (me == 2) MPI_Barrier(second);
    MPI_Barrier(MPI_COMM_WORLD);
    if (me != 2) MPI_Barrier(second);
}

static void aliased(void) { MPI_Allreduce(out, out, 4, MPI_INT, MPI_SUM, MPI_COMM_WORLD); }

static void no_such_root(void) { MPI_Gather(in, 2, MPI_INT, out, 2, MPI_INT, 4, MPI_COMM_WORLD); }

static void no_such_root_on_one(void) { MPI_Bcast(in, 4, MPI_INT, me == 3 ? 4 : 1, MPI_COMM_WORLD); }

static void leaked_request(void) {
    MPI_Request request;
    MPI_Ibcast(in, 4, MPI_INT, 0, MPI_COMM_WORLD, &request);
    MPI_Barrier(MPI_COMM_WORLD);
    if (me != 2) MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void add(void* from, void* to, int* count, MPI_Datatype* type) {
    for (int i = 0; i < *count && *type == MPI_INT; i++) ((int*)to)[i] += ((int*)from)[i];
}

/* No fault, but nothing here can be replayed as it is. */
static void substitutes(void) {
    MPI_Op own;
    MPI_Win window;
    MPI_Aint address;
    MPI_Datatype absolute;
    MPI_Op_create(add, 1, &own);
    MPI_Allreduce(in, out, 4, MPI_INT, own, MPI_COMM_WORLD);
    MPI_Win_allocate(8, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &address, &window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    MPI_Get_address(in, &address);
    MPI_Type_create_hindexed(1, pairs, &address, MPI_INT, &absolute);
    MPI_Type_commit(&absolute);
    MPI_Bcast(MPI_BOTTOM, 1, absolute, 0, MPI_COMM_WORLD);
}

#define FAULT(name) \
    if (strcmp(argv[1], #name) == 0) name()

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (int i = 0; i < 64; i++) in[i] = 100 * me + i;
    MPI_Allreduce(in, out, 3, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    FAULT(wrong_root);
    FAULT(wrong_operation);
    FAULT(short_block);
    FAULT(on_half);
    FAULT(crossed_order);
    FAULT(aliased);
    FAULT(no_such_root);
    FAULT(no_such_root_on_one);
    FAULT(leaked_request);
    FAULT(substitutes);
    MPI_Finalize();
    return 0;
}
