// Correct programs that make and use communicators, files, windows and datatypes.
#include "scenario.h"

static void use(MPI_Comm* comm, const char* name) {
    if (*comm == MPI_COMM_NULL) return;
    MPI_Comm_set_name(*comm, name);
    MPI_Barrier(*comm);
    MPI_Comm_free(comm);
}

static void intercommunicator(void) {
    MPI_Comm half, both, made;
    const int alone = rank == 2;
    int value = rank, values[4];
    MPI_Comm_split(WORLD, alone, rank, &half);
    MPI_Intercomm_create(half, 0, WORLD, alone ? 0 : 2, 7, &both);
    lockstep_label("between groups");
    MPI_Bcast(&value, 1, MPI_INT, alone ? 1 : rank == 1 ? MPI_ROOT : MPI_PROC_NULL, both);
    EXPECT(value == (alone ? 1 : rank));
    MPI_Allgather(&value, 1, MPI_INT, values, 1, MPI_INT, both);
    MPI_Reduce(&value, values, 1, MPI_INT, MPI_SUM, alone ? MPI_ROOT : 0, both);
    // Packed data matches any type, which the guard finds out only by looking closer.
    for (int round = 0; round < 2; ++round) {
        MPI_Bcast(&value, alone ? sizeof value : 1, alone ? MPI_PACKED : MPI_INT, alone ? MPI_ROOT : 0, both);
    }
    MPI_Comm_dup(both, &made), use(&made, "inter copy");
    MPI_Intercomm_merge(both, !alone, &made), use(&made, "merged");
    use(&both, "inter");
    MPI_Comm_free(&half);
}

static int use_world_while_finalizing(MPI_Comm self, int key, void* value, void* extra) { return MPI_Barrier(WORLD); }

static void communicators(void) {
    MPI_Comm made, grid;
    MPI_Group world, pair;
    MPI_Request request;
    const int last_and_first[] = {3, 0}, dims[] = {2, 2}, periods[] = {1, 0}, kept[] = {0, 1};
    const int ends[] = {2, 4, 6, 8}, edges[] = {3, 1, 0, 2, 1, 3, 2, 0}, one = 1;
    const int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    int value = 0, key = 0;
    MPI_Comm_group(WORLD, &world);
    MPI_Group_incl(world, 2, last_and_first, &pair);

    MPI_Comm_dup(WORLD, &made), use(&made, "dup");
    MPI_Comm_dup_with_info(WORLD, MPI_INFO_NULL, &made), use(&made, "dup_with_info");
    MPI_Comm_idup(WORLD, &made, &request), MPI_Wait(&request, MPI_STATUS_IGNORE), use(&made, "idup");
    MPI_Comm_split(WORLD, rank % 2, -rank, &made), use(&made, rank % 2 ? "odd" : "even");
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &made), use(&made, "host");
    MPI_Comm_create(WORLD, pair, &made), use(&made, "create");
    for (int round = 0; round < 2 && rank % 3 == 0; ++round) {
        MPI_Comm_create_group(WORLD, pair, 5, &made), use(&made, round ? "group again" : "group");
    }
    MPI_Cart_create(WORLD, 2, dims, periods, 0, &grid);
    MPI_Cart_sub(grid, kept, &made), use(&made, rank < 2 ? "top" : "bottom");
    use(&grid, "grid");
    MPI_Graph_create(WORLD, 4, ends, edges, 0, &made), use(&made, "graph");
    MPI_Dist_graph_create(WORLD, 1, &rank, &one, &next, &one, MPI_INFO_NULL, 0, &made), use(&made, "dist_graph");
    MPI_Dist_graph_create_adjacent(WORLD, 1, &previous, &one, 1, &next, &one, MPI_INFO_NULL, 0, &made);
    MPI_Neighbor_allgather(&rank, 1, MPI_INT, &value, 1, MPI_INT, made);
    use(&made, "adjacent");
    intercommunicator();
    if (rank == 1) MPI_Barrier(MPI_COMM_SELF);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, use_world_while_finalizing, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
}

static void files_and_windows(void) {
    MPI_File file;
    MPI_Win window;
    MPI_Request request;
    int* memory;
    int value = rank;
    MPI_File_open(WORLD, arguments[2], MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_File_set_size(file, 64);
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    MPI_File_write_at_all(file, rank, &value, 1, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_sync(file);
    MPI_File_iread_at_all(file, size - 1 - rank, &value, 1, MPI_INT, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT(value == size - 1 - rank);
    MPI_File_read_all_begin(file, &value, 1, MPI_INT);
    MPI_File_read_all_end(file, &value, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    MPI_Win_allocate_shared(sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &memory, &window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
}

static char data[4096];

static void send_as(const char* label, int count, MPI_Datatype* type) {
    MPI_Type_commit(type);
    lockstep_label(label);
    MPI_Bcast(data, count, *type, 0, WORLD);
    MPI_Type_free(type);
}

static void datatypes(void) {
    MPI_Datatype type, inner;
    const int sizes[] = {4, 5, 6}, lengths[] = {2, 3, 4}, starts[] = {1, 1, 1}, places[] = {0, 10, 20};
    const int spread = MPI_DISTRIBUTE_BLOCK, usual = MPI_DISTRIBUTE_DFLT_DARG, twelve = 12;
    const MPI_Aint offsets[] = {0, 16};
    const MPI_Datatype members[] = {MPI_INT, MPI_DOUBLE};
    // One site and, in all likelihood, one handle: only the types behind it differ.
    MPI_Type_contiguous(3, MPI_FLOAT, &type), send_as("contiguous", 7, &type);
    MPI_Type_contiguous(5, MPI_SHORT, &type), send_as("same handle", 7, &type);
    MPI_Type_vector(3, 2, 5, MPI_DOUBLE, &type), send_as("vector", 1, &type);
    MPI_Type_create_hvector(3, 2, 40, MPI_UINT8_T, &type), send_as("hvector", 1, &type);
    MPI_Type_create_subarray(3, sizes, lengths, starts, MPI_ORDER_C, MPI_LONG, &type), send_as("subarray", 1, &type);
    MPI_Type_indexed(3, lengths, places, MPI_C_DOUBLE_COMPLEX, &type), send_as("indexed", 2, &type);
    MPI_Type_create_indexed_block(3, 2, places, MPI_UNSIGNED, &type), send_as("indexed_block", 1, &type);
    MPI_Type_create_struct(2, lengths, offsets, members, &type), send_as("struct", 2, &type);
    MPI_Type_create_darray(size, rank, 1, &twelve, &spread, &usual, &size, MPI_ORDER_C, MPI_INT, &type);
    send_as("darray", 1, &type);
    MPI_Type_vector(4, 1, 4, MPI_C_BOOL, &inner);
    MPI_Type_create_resized(inner, 0, 1, &type), send_as("resized", 4, &type);
    MPI_Type_dup(MPI_DOUBLE_INT, &type), send_as("pair", 3, &type);
}

// A site's calls are cached by their raw arguments, and a freed communicator's handle comes back at once.
static void reused_handles(void) {
    for (int round = 0; round < 4; ++round) {
        MPI_Comm part;
        MPI_Comm_split(WORLD, round % 2 ? rank : 0, 0, &part);
        MPI_Barrier(part);
        MPI_Comm_free(&part);
    }
}

static void unseen_constructor(void) {
    MPI_Comm copy;
    PMPI_Comm_dup(WORLD, &copy);
    MPI_Barrier(copy);
    MPI_Comm_free(&copy);
}

static void spawn(void) {
    MPI_Comm others;
    char* scenario[] = {arguments[1], NULL};
    MPI_Comm_get_parent(&others);
    if (others == MPI_COMM_NULL) {
        MPI_Comm_spawn(arguments[0], scenario, 1, MPI_INFO_NULL, 0, WORLD, &others, MPI_ERRCODES_IGNORE);
    }
    MPI_Barrier(others);
    MPI_Comm_disconnect(&others);
}

SCENARIOS(SCENARIO(communicators), SCENARIO(files_and_windows), SCENARIO(datatypes), SCENARIO(reused_handles),
          SCENARIO(unseen_constructor), SCENARIO(spawn))
