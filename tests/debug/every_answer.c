/* A correct program for 4 ranks that prints all that MPI tells it, much of which depends on timing. */
#include <mpi.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int me, size;
static FILE* output;

static void show(const char* what, int count, const int* values) {
    fprintf(output, "%s:", what);
    for (int i = 0; i < count; i++) fprintf(output, " %d", values[i]);
    fprintf(output, "\n");
}
#define SHOW(what, ...) show(what, sizeof((int[]){__VA_ARGS__}) / sizeof(int), (int[]){__VA_ARGS__})

/* The constants differ between MPIs, and a rerun may use another one. */
static int plain(int rank) { return rank == MPI_PROC_NULL ? -100 : rank == MPI_UNDEFINED ? -200 : rank; }
static int likeness(int result) {
    return result == MPI_IDENT ? 3 : result == MPI_CONGRUENT ? 2 : result == MPI_SIMILAR;
}

static void show_status(const char* what, const MPI_Status* status) {
    int count;
    MPI_Get_count(status, MPI_INT, &count);
    SHOW(what, plain(status->MPI_SOURCE), status->MPI_TAG == MPI_ANY_TAG ? -1 : status->MPI_TAG, count);
}

static void show_group(const char* what, MPI_Group group) {
    int members, rank, places[] = {0, 1, 2, 3}, ranks[4];
    MPI_Group world;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_size(group, &members);
    MPI_Group_rank(group, &rank);
    MPI_Group_translate_ranks(group, members, places, world, ranks);
    show(what, members, ranks);
    SHOW("  own rank", plain(rank));
    MPI_Group_free(&world);
}

static void use(const char* what, MPI_Comm comm) {
    if (comm == MPI_COMM_NULL) return show(what, 0, NULL);
    int rank, inter, result, sum = 0, mine = 1 << me;
    MPI_Group group;
    MPI_Comm_group(comm, &group);
    show_group(what, group);
    MPI_Group_free(&group);
    MPI_Comm_test_inter(comm, &inter);
    if (inter) {
        MPI_Comm_remote_size(comm, &rank);
        MPI_Comm_remote_group(comm, &group);
        show_group("  remote", group);
        MPI_Group_free(&group);
        SHOW("  remote size", rank);
    }
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_compare(comm, MPI_COMM_WORLD, &result);
    MPI_Allreduce(&mine, &sum, 1, MPI_INT, MPI_SUM, comm);
    SHOW("  rank, likeness, sum", rank, likeness(result), sum);
    MPI_Comm_free(&comm);
}

static void groups(void) {
    MPI_Group world, some, others, made;
    MPI_Comm comm;
    int result;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 3, (int[]){3, 0, 1}, &some);
    MPI_Group_range_excl(world, 1, (int[][3]){{3, 0, -3}}, &others);
    show_group("incl", some);
    show_group("range_excl", others);
    MPI_Group_excl(some, 1, (int[]){1}, &made), show_group("excl", made);
    MPI_Group_range_incl(some, 1, (int[][3]){{2, 0, -2}}, &made), show_group("range_incl", made);
    MPI_Group_intersection(some, others, &made), show_group("intersection", made);
    MPI_Group_difference(some, others, &made), show_group("difference", made);
    MPI_Group_difference(some, world, &made), SHOW("is empty", made == MPI_GROUP_EMPTY);
    MPI_Group_union(some, others, &made), show_group("union", made);
    MPI_Group_compare(made, world, &result), SHOW("compare", likeness(result));

    MPI_Comm_create(MPI_COMM_WORLD, some, &comm), use("create", comm);
    if (me == 1 || me == 2) MPI_Comm_create_group(MPI_COMM_WORLD, others, 5, &comm), use("create_group", comm);
    MPI_Comm_split(MPI_COMM_WORLD, me == 2 ? MPI_UNDEFINED : 7, -me, &comm), use("split", comm);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, -me, MPI_INFO_NULL, &comm), use("split_type", comm);
    MPI_Comm_dup_with_info(MPI_COMM_WORLD, MPI_INFO_NULL, &comm), use("dup_with_info", comm);
    MPI_Request request;
    MPI_Comm_idup(MPI_COMM_WORLD, &comm, &request), MPI_Wait(&request, MPI_STATUS_IGNORE), use("idup", comm);

    MPI_Comm half, both;
    MPI_Comm_split(MPI_COMM_WORLD, me == 0, 0, &half);
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, me == 0, 9, &both);
    int value = me == 0 ? 77 : 0;
    MPI_Bcast(&value, 1, MPI_INT, me == 0 ? MPI_ROOT : 0, both), SHOW("across", value);
    MPI_Comm_dup(both, &comm), use("dup of two groups", comm);
    MPI_Intercomm_merge(both, me == 0, &comm), use("merge", comm);
    use("intercomm", both);
    use("half", half);
}

static void show_neighbors(MPI_Comm comm, int count) {
    int got[4] = {-1, -1, -1, -1}, mine = 10 + me, kind;
    MPI_Topo_test(comm, &kind);
    MPI_Neighbor_allgather(&mine, 1, MPI_INT, got, 1, MPI_INT, comm);
    SHOW("  kind", kind == MPI_CART, kind == MPI_GRAPH, kind == MPI_DIST_GRAPH);
    show("  neighbors", count, got);
}

static void topologies(void) {
    MPI_Comm grid, row, graph;
    int dims[2], periods[2], place[2], a, b, c;
    MPI_Cart_create(MPI_COMM_WORLD, 2, (int[]){2, 2}, (int[]){0, 1}, 1, &grid);
    MPI_Cartdim_get(grid, &a), MPI_Cart_get(grid, 2, dims, periods, place);
    SHOW("cart", a, dims[0], dims[1], periods[0], periods[1], place[0], place[1]);
    MPI_Cart_shift(grid, 0, 1, &a, &b), SHOW("  shift", plain(a), plain(b));
    MPI_Cart_shift(grid, 1, -3, &a, &b), SHOW("  periodic shift", plain(a), plain(b));
    MPI_Cart_rank(grid, (int[]){1, -1}, &a), MPI_Cart_coords(grid, 2, 2, place), SHOW("  rank", a, place[0], place[1]);
    MPI_Cart_map(MPI_COMM_WORLD, 1, (int[]){4}, (int[]){0}, &a), SHOW("  map", plain(a));
    show_neighbors(grid, 4);
    MPI_Cart_sub(grid, (int[]){1, 0}, &row), show_neighbors(row, 2), use("cart_sub", row);
    MPI_Comm_dup(grid, &row), show_neighbors(row, 4), use("dup of a grid", row);
    use("grid", grid);

    int index[4], edges[6];
    MPI_Graph_create(MPI_COMM_WORLD, 4, (int[]){1, 3, 5, 6}, (int[]){1, 0, 2, 1, 3, 2}, 0, &graph);
    MPI_Graphdims_get(graph, &a, &b), MPI_Graph_get(graph, 4, 6, index, edges);
    SHOW("graph", a, b), show("  index", 4, index), show("  edges", 6, edges);
    MPI_Graph_neighbors_count(graph, me, &a), MPI_Graph_neighbors(graph, me, 2, edges), show("  own", a, edges);
    show_neighbors(graph, a), use("graph", graph);

    /* Rank 0 alone knows the edges. */
    int in[3], in_weights[3], out[3], out_weights[3];
    MPI_Dist_graph_create(MPI_COMM_WORLD, me == 0 ? 2 : 0, (int[]){1, 2}, (int[]){2, 1}, (int[]){0, 3, 3},
                          (int[]){5, 6, 7}, MPI_INFO_NULL, 0, &graph);
    MPI_Dist_graph_neighbors_count(graph, &a, &b, &c), SHOW("dist_graph", a, b, c);
    MPI_Dist_graph_neighbors(graph, a, in, in_weights, b, out, out_weights);
    show("  in", a, in), show("  weights", a, in_weights), show("  out", b, out), show("  weights", b, out_weights);
    show_neighbors(graph, a), use("dist_graph", graph);
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, (int[]){(me + 3) % 4}, MPI_UNWEIGHTED, 1, (int[]){(me + 1) % 4},
                                   MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &graph);
    MPI_Dist_graph_neighbors_count(graph, &a, &b, &c), SHOW("adjacent", a, b, c);
    show_neighbors(graph, 1), use("adjacent", graph);
}

static int copy_attribute(MPI_Comm comm, int key, void* extra, void* value, void* copy, int* keep) {
    *(void**)copy = (char*)value + 1;
    *keep = 1;
    return MPI_SUCCESS;
}

/* As libraries do, it makes a collective call when its communicator goes. */
static int delete_attribute(MPI_Comm comm, int key, void* value, void* extra) {
    int sum = me + (int)(size_t)value;
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    SHOW("deleted", sum);
    return MPI_SUCCESS;
}

static void attributes(void) {
    int key, found, length;
    void* value;
    char name[MPI_MAX_PROCESSOR_NAME];
    MPI_Comm first, second;
    MPI_Comm_create_keyval(copy_attribute, delete_attribute, &key, NULL);
    MPI_Comm_dup(MPI_COMM_WORLD, &first), MPI_Comm_set_attr(first, key, (void*)40);
    MPI_Comm_dup(first, &second), MPI_Comm_get_attr(second, key, &value, &found);
    SHOW("copied", found, (int)(size_t)value);
    MPI_Comm_free(&second), MPI_Comm_free(&first);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, (void*)1000);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &value, &found);
    /* Intel's header for the standard ABI has this number for it, where the standard has 505. */
    if (MPI_APPNUM != 506) SHOW("application", found ? *(int*)value : -1);
    MPI_Get_processor_name(name, &length);
    fprintf(output, "%s\n", name);
}

static void datatypes(void) {
    struct Particle {
        char kind;
        double mass;
    } mine = {'a' + me, me + 0.5}, all[4];
    MPI_Datatype particle, column;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, offsetof(struct Particle, mass)},
                           (MPI_Datatype[]){MPI_CHAR, MPI_DOUBLE}, &particle);
    MPI_Type_vector(3, 1, 2, MPI_INT, &column);
    MPI_Type_commit(&particle), MPI_Type_commit(&column);
    MPI_Allgather(&mine, 1, particle, all, 1, particle, MPI_COMM_WORLD);
    for (int i = 0; i < 4; i++) SHOW("particle", all[i].kind, (int)(all[i].mass * 2));

    /* Four numbers end within the second item. */
    int sent[] = {me, me + 10, me + 20, me + 30}, got[10] = {0}, elements;
    MPI_Status status;
    MPI_Sendrecv(sent, 4, MPI_INT, (me + 1) % 4, 0, got, 2, column, (me + 3) % 4, 0, MPI_COMM_WORLD, &status);
    MPI_Get_elements(&status, column, &elements), SHOW("elements", elements), show("part of an item", 10, got);

    /* Such calls are complete at once, and share a request. */
    MPI_Request alone[2];
    MPI_Iallreduce(sent, got, 1, MPI_INT, MPI_SUM, MPI_COMM_SELF, &alone[0]);
    MPI_Iallreduce(sent + 2, got + 1, 1, MPI_INT, MPI_SUM, MPI_COMM_SELF, &alone[1]);
    MPI_Waitall(2, alone, MPI_STATUSES_IGNORE), show("alone", 2, got);
}

static void send_to_the_others(int tag) {
    usleep(getpid() % 7 * 300);
    for (int step = 1; step < 4; step++)
        MPI_Bsend((int[]){me, tag, step}, step, MPI_INT, (me + step) % 4, tag, MPI_COMM_WORLD);
}

static void completions(void) {
    MPI_Request requests[3];
    MPI_Status statuses[3];
    int got[3][3], index, flag, count, indexes[3];
    for (int way = 0; way < 6; way++) {
        int polls = 0;
        for (int i = 0; i < 3; i++) MPI_Irecv(got[i], 3, MPI_INT, MPI_ANY_SOURCE, way, MPI_COMM_WORLD, &requests[i]);
        send_to_the_others(way);
        for (int done = 0; done < 3; done += count, polls++) {
            if (way == 0) MPI_Waitany(3, requests, indexes, statuses), count = 1;
            if (way == 1) MPI_Testany(3, requests, indexes, &count, statuses);
            if (way == 2) MPI_Waitsome(3, requests, &count, indexes, statuses);
            if (way == 3) MPI_Testsome(3, requests, &count, indexes, statuses);
            if (way == 4) MPI_Testall(3, requests, &flag, statuses), count = 3 * flag;
            if (way == 5) MPI_Request_get_status(requests[done], &count, statuses);
            for (int i = 0; i < count; i++) {
                index = way < 4 ? indexes[i] : done + i;
                SHOW("completed", way, index, got[index][0], polls), show_status("  status", &statuses[i]);
            }
        }
        MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
        MPI_Waitany(3, requests, &index, statuses), MPI_Testsome(3, requests, &count, indexes, statuses);
        SHOW("none left", plain(index), plain(count));
    }

    MPI_Recv_init(got[0], 1, MPI_INT, (me + 3) % 4, 20, MPI_COMM_WORLD, &requests[0]);
    MPI_Send_init(&index, 1, MPI_INT, (me + 1) % 4, 20, MPI_COMM_WORLD, &requests[1]);
    for (int round = 0; round < 2; round++) {
        index = 100 * round + me;
        MPI_Startall(2, requests), MPI_Waitall(2, requests, statuses), SHOW("persistent", got[0][0]);
    }
    MPI_Request_free(&requests[0]), MPI_Request_free(&requests[1]);

    MPI_Irecv(got[0], 1, MPI_INT, MPI_ANY_SOURCE, 21, MPI_COMM_WORLD, &requests[0]);
    MPI_Cancel(&requests[0]), MPI_Wait(&requests[0], statuses), MPI_Test_cancelled(statuses, &flag);
    SHOW("cancelled", flag);
    MPI_Recv(got[0], 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD, statuses), show_status("nobody", statuses);
}

static void probes(void) {
    MPI_Status status;
    MPI_Message message;
    MPI_Request request;
    int got[3], flag;
    for (int way = 0; way < 4; way++) {
        send_to_the_others(30 + way);
        for (int done = 0, polls = 0; done < 3; done += flag, polls++) {
            flag = 1;
            if (way == 0) MPI_Probe(MPI_ANY_SOURCE, 30, MPI_COMM_WORLD, &status);
            if (way == 1) MPI_Iprobe(MPI_ANY_SOURCE, 31, MPI_COMM_WORLD, &flag, &status);
            if (way == 2) MPI_Mprobe(MPI_ANY_SOURCE, 32, MPI_COMM_WORLD, &message, &status);
            if (way == 3) MPI_Improbe(MPI_ANY_SOURCE, 33, MPI_COMM_WORLD, &flag, &message, &status);
            if (!flag) continue;
            show_status("probed", &status);
            if (way < 2) MPI_Recv(got, 3, MPI_INT, status.MPI_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
            if (way == 2) MPI_Mrecv(got, 3, MPI_INT, &message, &status);
            if (way == 3) MPI_Imrecv(got, 3, MPI_INT, &message, &request), MPI_Wait(&request, &status);
            SHOW("  received", got[0], polls), show_status("  status", &status);
        }
    }
}

static void clocks(void) {
    const double start = MPI_Wtime();
    long readings = 0;
    while (MPI_Wtime() < start + 0.02) readings++;
    double longest = MPI_Wtime() - start;
    fprintf(output, "%a after %ld readings\n", longest, readings);
    MPI_Allreduce(MPI_IN_PLACE, &longest, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    fprintf(output, "%a at %a\n", longest, MPI_Wtime());
}

static void errors(void) {
    MPI_Comm comm;
    int kind;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm), MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Error_class(MPI_Bcast(&kind, 1, MPI_INT, 99, comm), &kind), SHOW("a bad root", kind != MPI_SUCCESS);
    MPI_Error_class(MPI_Cartdim_get(comm, &kind), &kind), SHOW("no grid", kind == MPI_ERR_TOPOLOGY);
}

int main(int argc, char** argv) {
    static char room[1 << 16], name[4096];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &me), MPI_Comm_size(MPI_COMM_WORLD, &size);
    snprintf(name, sizeof name, "%s.%d", argv[1], me);
    output = fopen(name, "w");
    MPI_Buffer_attach(room, sizeof room);
    SHOW("world", me, size);
    groups(), topologies(), attributes(), datatypes(), completions(), probes(), clocks(), errors();
    MPI_Finalize();
    return fclose(output);
}
