// Wrong arguments, each beside calls that look alike and are legal. A scenario's comment marks the line at fault.
#include <sys/mman.h>

#include "../capture/programs/scenario.h"

// For three ranks.
static const int twos[] = {2, 2, 2}, ones[] = {1, 1, 1}, zeros[] = {0, 0, 0};
static int in[4096], out[4096];
static MPI_Comm made;
static MPI_Request request;

static MPI_Datatype committed(MPI_Datatype type) {
    MPI_Type_commit(&type);
    return type;
}

// Two columns of a matrix of 4 by 6.
static MPI_Datatype columns(int first) {
    MPI_Datatype type;
    MPI_Type_create_subarray(2, (int[]){4, 6}, (int[]){4, 2}, (int[]){0, first}, MPI_ORDER_C, MPI_INT, &type);
    return committed(type);
}

static MPI_Comm ring(void) {
    MPI_Cart_create(WORLD, 1, &size, ones, 0, &made);
    return made;
}

static void total_as_count(void) {
    MPI_Allgather(out + 3, 1, MPI_INT, out, 3, MPI_INT, WORLD);  // total_as_count
}

static void elements_as_bytes(void) {
    const MPI_Datatype types[] = {MPI_INT, MPI_INT, MPI_INT};
    const int bytes[] = {0, 8, 16}, elements[] = {0, 2, 4};
    MPI_Alltoallw(in, twos, bytes, types, out, twos, rank == 1 ? elements : bytes, types, WORLD);  // elements_as_bytes
}

static void one_buffer_for_both(void) {
    const MPI_Datatype types[] = {MPI_INT, MPI_INT, MPI_INT};
    const int bytes[] = {0, 8, 16};
    const int* const from = out + (rank == 1 ? 1 : 6);
    MPI_Alltoallw(from, twos, bytes, types, out, twos, bytes, types, WORLD);  // one_buffer_for_both
}

static void transpose(int middle) {
    const MPI_Datatype sent[] = {MPI_INT, MPI_INT, MPI_INT}, got[] = {columns(0), columns(middle), columns(4)};
    MPI_Alltoallw(in, (int[]){8, 8, 8}, (int[]){0, 32, 64}, sent, out, ones, zeros, got, WORLD);  // shared_column
}
static void shared_column(void) { transpose(rank == 1 ? 1 : 2); }

static void exchange(MPI_Aint second) {
    const MPI_Datatype types[] = {MPI_INT, MPI_INT};
    const MPI_Aint from[] = {0, 0}, to[] = {0, second};
    MPI_Neighbor_alltoallw(in, twos, from, types, out, twos, to, types, ring());  // one_halo_for_two
}
static void one_halo_for_two(void) { exchange(rank == 1 ? 4 : 8); }

static void neighbors_at_one_place(void) {
    const int places[] = {0, rank == 1 ? 1 : 2};
    MPI_Neighbor_allgatherv(in, 2, MPI_INT, out, twos, places, MPI_INT, ring());  // neighbors_at_one_place
}

static void grid(int axes, const int* dims) { MPI_Cart_create(WORLD, axes, dims, zeros, 0, &made); }  // grid
static void negative_extents(void) { grid(2, (int[]){-1, -3}); }
static void empty_extent(void) { grid(2, (int[]){0, 3}); }
static void extents_that_wrap(void) { grid(2, (int[]){-1431655765, 9}); }
static void grid_too_large(void) { grid(2, twos); }
static void negative_axes(void) { grid(-1, twos); }

static void edge_to_nowhere(void) {
    MPI_Graph_create(WORLD, 3, (int[]){1, 2, 3}, (int[]){1, 2, 7}, 0, &made);  // edge_to_nowhere
}

static void source_out_of_range(void) {
    const int source = rank == 1 ? 3 : (rank + 2) % 3, next = (rank + 1) % 3;
    MPI_Dist_graph_create_adjacent(WORLD, 1, &source, ones, 1, &next, ones, MPI_INFO_NULL, 0,  // source_out_of_range
                                   &made);
}

static void negative_color(void) { MPI_Comm_split(WORLD, rank == 1 ? -5 : 0, 0, &made); }  // negative_color

static void negative_window(void) {
    MPI_Win window;
    MPI_Win_create(out, rank == 1 ? -8 : 8, 1, MPI_INFO_NULL, WORLD, &window);  // negative_window
}

// On rank 1, fills a handle with a byte, or makes it point to memory that is no object of MPI's.
static void spoil(void* handle, size_t bytes) {
    const void* const readable = in;
    if (rank != 1) return;
    if (strcmp(arguments[2], "address") == 0) {
        memcpy(handle, &readable, bytes);
    } else {
        memset(handle, (int)strtol(arguments[2], NULL, 16), bytes);
    }
}

static void garbage_type(void) {
    MPI_Datatype type = MPI_INT;
    spoil(&type, sizeof type);
    MPI_Bcast(out, 1, type, 0, WORLD);  // garbage_type
}

static void garbage_comm(void) {
    MPI_Comm comm = WORLD;
    spoil(&comm, sizeof comm);
    MPI_Barrier(comm);  // garbage_comm
}

static void garbage_op(void) {
    MPI_Op op = MPI_SUM;
    spoil(&op, sizeof op);
    MPI_Allreduce(in, out, 1, MPI_INT, op, WORLD);  // garbage_op
}

static void freed_type(void) {
    MPI_Datatype type = columns(0), copy = type;
    if (rank == 1) MPI_Type_free(&type);
    MPI_Bcast(out, 1, copy, 0, WORLD);  // freed_type
}

static void freed_comm(void) {
    MPI_Comm_dup(WORLD, &made);
    const MPI_Comm copy = made;
    MPI_Comm_free(&made);
    MPI_Comm_dup(rank == 1 ? copy : MPI_COMM_SELF, &made);  // freed_comm
}

static void start(const int* places) {
    MPI_Ialltoallv(in, twos, places, MPI_INT, out, twos, places, MPI_INT, WORLD, &request);  // start
}

static void places_changed(void) {
    int places[] = {0, 2, 4};
    start(places);
    if (rank == 1) places[2] = 6;
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void places_unmapped(void) {
    int* const places = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(places, (int[]){0, 2, 4}, sizeof(int[3]));
    start(places);
    if (rank == 1) mprotect(places, 4096, PROT_NONE);
    for (int done = 0; !done;) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
}

static void types_changed(void) {
    MPI_Datatype types[] = {MPI_INT, MPI_INT, MPI_INT};
    const int bytes[] = {0, 8, 16};
    MPI_Ialltoallw(in, twos, bytes, types, out, twos, bytes, types, WORLD, &request);  // types_changed
    if (rank == 1) types[0] = MPI_FLOAT;
    MPI_Waitall(1, &request, MPI_STATUSES_IGNORE);
}

#if MPI_VERSION < 4 && OMPI_MAJOR_VERSION < 5
#include <mpi-ext.h>
#define MPI_Allgatherv_init MPIX_Allgatherv_init
#endif

static void changed_between_starts(void) {
    int places[] = {0, 2, 4};
    MPI_Allgatherv_init(in, 2, MPI_INT, out, twos, places, MPI_INT, WORLD, MPI_INFO_NULL, &request);
    for (int round = 0; round < 2; ++round) {
        MPI_Start(&request);  // changed_between_starts
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (rank == 1) places[2] = 6;
    }
    MPI_Request_free(&request);
}

static void late_after_overlap(void) {
    elements_as_bytes();
    if (rank == 0) {
        while (access(arguments[2], F_OK) != 0) usleep(10000);
    }
    MPI_Barrier(WORLD);
}

static void add(void* from, void* to, int* count, MPI_Datatype* type) { *(int*)to += *(int*)from; }

static void legal(void) {
    transpose(2);
    exchange(8);

    // The ends of a line have one neighbour, and the other's block is not written.
    MPI_Cart_create(WORLD, 1, &size, zeros, 0, &made);
    MPI_Neighbor_allgatherv(in, 2, MPI_INT, out, twos, (int[]){0, rank == 1 ? 2 : 0}, MPI_INT, made);
    grid(0, ones);
    grid(2, (int[]){1, 2});
    MPI_Comm_split(WORLD, rank == 1 ? MPI_UNDEFINED : 0, -rank, &made);
    MPI_Graph_create(WORLD, 3, (int[]){0, 2, 2}, (int[]){1, 1}, 0, &made);

    // Only the root's receive type counts.
    MPI_Datatype unset = MPI_DATATYPE_NULL;
#ifndef MPI_ABI  // MPICH crashes as it translates a handle that is garbage.
    memset(&unset, 0x5a, sizeof unset);
#endif
    MPI_Gather(in, 1, MPI_INT, out, 1, rank == 0 ? MPI_INT : unset, 0, WORLD);
    MPI_Op op;
    MPI_Op_create(add, 1, &op);
    MPI_Allreduce(in, out, 1, MPI_INT, op, WORLD);
    MPI_Allreduce(in, out, 1, MPI_DOUBLE_INT, MPI_MAXLOC, WORLD);

    // Arrays may change once the call is complete, and those that only the root reads at any time elsewhere.
    int places[] = {0, 2, 4};
    start(places);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    places[2] = 6;
    MPI_Igatherv(in, 2, MPI_INT, out, twos, places, MPI_INT, 0, WORLD, &request);
    if (rank != 0) places[2] = 8;
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static int call_with_bad_root(void) {
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    return MPI_Bcast(out, 1, MPI_INT, size, WORLD);  // call_with_bad_root
}

static void error_caught(void) {
    EXPECT(call_with_bad_root() != MPI_SUCCESS);
    MPI_Allreduce(in, out, 1, MPI_INT, MPI_SUM, WORLD);
}

static void error_ends_job(void) {
    if (call_with_bad_root() != MPI_SUCCESS) MPI_Abort(WORLD, 3);
}

SCENARIOS(SCENARIO(total_as_count), SCENARIO(elements_as_bytes), SCENARIO(one_buffer_for_both), SCENARIO(shared_column),
          SCENARIO(one_halo_for_two), SCENARIO(neighbors_at_one_place), SCENARIO(negative_extents),
          SCENARIO(empty_extent), SCENARIO(extents_that_wrap), SCENARIO(grid_too_large), SCENARIO(negative_axes),
          SCENARIO(edge_to_nowhere), SCENARIO(source_out_of_range), SCENARIO(negative_color), SCENARIO(negative_window),
          SCENARIO(garbage_type), SCENARIO(garbage_comm), SCENARIO(garbage_op), SCENARIO(freed_type),
          SCENARIO(freed_comm), SCENARIO(places_changed), SCENARIO(places_unmapped), SCENARIO(types_changed),
          SCENARIO(changed_between_starts), SCENARIO(late_after_overlap), SCENARIO(legal), SCENARIO(error_caught),
          SCENARIO(error_ends_job))
