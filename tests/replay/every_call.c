/* A correct program of 4 ranks that makes every kind of call that a replay must rebuild. */
#include <mpi.h>
#include <stddef.h>
#include <stdlib.h>

#if MPI_VERSION < 4 && OMPI_MAJOR_VERSION < 5
#include <mpi-ext.h>
#define MPI_Allreduce_init MPIX_Allreduce_init
#define MPI_Bcast_init MPIX_Bcast_init
#endif

enum { room = 256 };

static int under_intel_mpi(void) { return getenv("I_MPI_HYDRA_UUID") != NULL; }
static int me;
static double in[room], out[room], other[room];

static void refill(void) {
    static int round;
    ++round;
    for (int i = 0; i < room; i++) in[i] = out[i] = other[i] = 1.0 / (1 + me + 3 * i) + round;
}

static void blocking_calls(MPI_Comm comm) {
    int rank, size, counts[4], displs[4], mutual[4], places[4], bytes[4];
    MPI_Datatype types[4];
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    for (int peer = 0; peer < size; peer++) {
        counts[peer] = peer + 1;
        displs[peer] = 10 * (size - 1 - peer);
        mutual[peer] = (rank + peer) % 3;
        places[peer] = 5 * peer;
        bytes[peer] = 40 * peer;
        types[peer] = (rank + peer) % 2 ? MPI_DOUBLE : MPI_INT;
    }
    const int root = size - 1;
    MPI_Barrier(comm);
    refill(), MPI_Bcast(in, 5, MPI_DOUBLE, root, comm);
    refill(), MPI_Gather(in, 2, MPI_DOUBLE, out, 2, MPI_DOUBLE, root, comm);
    refill(), MPI_Gatherv(in, rank + 1, MPI_DOUBLE, out, counts, displs, MPI_DOUBLE, root, comm);
    refill(), MPI_Scatter(in, 3, MPI_DOUBLE, out, 3, MPI_DOUBLE, root, comm);
    refill(), MPI_Scatterv(in, counts, displs, MPI_DOUBLE, out, rank + 1, MPI_DOUBLE, root, comm);
    refill(), MPI_Allgather(in, 2, MPI_DOUBLE, out, 2, MPI_DOUBLE, comm);
    refill(), MPI_Allgatherv(in, rank + 1, MPI_DOUBLE, out, counts, displs, MPI_DOUBLE, comm);
    refill(), MPI_Alltoall(in, 2, MPI_DOUBLE, out, 2, MPI_DOUBLE, comm);
    refill(), MPI_Alltoallv(in, mutual, places, MPI_DOUBLE, out, mutual, displs, MPI_DOUBLE, comm);
    refill(), MPI_Alltoallw(in, mutual, bytes, types, out, mutual, bytes, types, comm);
    refill(), MPI_Reduce(in, out, 7, MPI_DOUBLE, MPI_PROD, root, comm);
    refill(), MPI_Allreduce(in, out, 100, MPI_DOUBLE, MPI_SUM, comm);
    refill(), MPI_Allreduce(in, out, 4, MPI_C_DOUBLE_COMPLEX, MPI_PROD, comm);
    refill(), MPI_Allreduce(in, out, 4, MPI_INT, MPI_BXOR, comm);
    refill(), MPI_Allreduce(in, out, 0, MPI_INT, MPI_LAND, comm);
    refill(), MPI_Reduce_scatter(in, out, counts, MPI_DOUBLE, MPI_MAX, comm);
    refill(), MPI_Reduce_scatter_block(in, out, 2, MPI_DOUBLE, MPI_MIN, comm);
    refill(), MPI_Scan(in, out, 3, MPI_DOUBLE, MPI_SUM, comm);
    refill(), MPI_Exscan(in, out, 3, MPI_DOUBLE, MPI_SUM, comm);

    refill(), MPI_Gather(rank == root ? MPI_IN_PLACE : in, 2, MPI_DOUBLE, out, 2, MPI_DOUBLE, root, comm);
    refill(), MPI_Scatter(in, 3, MPI_DOUBLE, rank == root ? MPI_IN_PLACE : out, 3, MPI_DOUBLE, root, comm);
    refill(), MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, out, counts, displs, MPI_DOUBLE, comm);
    refill(), MPI_Alltoallv(MPI_IN_PLACE, mutual, places, MPI_DOUBLE, out, mutual, places, MPI_DOUBLE, comm);
    refill(), MPI_Reduce(rank == 0 ? MPI_IN_PLACE : in, out, 7, MPI_DOUBLE, MPI_SUM, 0, comm);
    refill(), MPI_Allreduce(MPI_IN_PLACE, out, 9, MPI_DOUBLE, MPI_SUM, comm);
    refill(), MPI_Reduce_scatter(MPI_IN_PLACE, out, counts, MPI_DOUBLE, MPI_SUM, comm);
}

static void derived_types(void) {
    struct Record {
        char tag;
        double value;
    };
    MPI_Datatype vector, column, part, scattered, record;
    MPI_Type_vector(3, 1, 4, MPI_DOUBLE, &vector);
    MPI_Type_create_resized(vector, 0, sizeof(double), &column);
    MPI_Type_create_subarray(2, (int[]){4, 5}, (int[]){2, 3}, (int[]){1, 2}, MPI_ORDER_FORTRAN, MPI_DOUBLE, &part);
    MPI_Type_indexed(2, (int[]){4, 2}, (int[]){7, 1}, MPI_DOUBLE, &scattered);
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, offsetof(struct Record, value)},
                           (MPI_Datatype[]){MPI_CHAR, MPI_DOUBLE}, &record);
    MPI_Type_commit(&column), MPI_Type_commit(&part), MPI_Type_commit(&scattered), MPI_Type_commit(&record);
    refill(), MPI_Scatter(in, 1, column, out, 3, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    refill(), MPI_Allgather(in, 1, part, out, 1, scattered, MPI_COMM_WORLD);
    refill(), MPI_Bcast(in, 3, record, 2, MPI_COMM_WORLD);

    struct {
        double value;
        int rank;
    } mine[2] = {{me % 2, me}, {-me, me}}, best[2];
    MPI_Allreduce(mine, best, 2, MPI_DOUBLE_INT, MPI_MAXLOC, MPI_COMM_WORLD);
}

static void requests(MPI_Comm second) {
    MPI_Request pair[2];
    refill();
    /* Odd ranks start in the other order, so waiting for either at once would hang. */
    if (me % 2) MPI_Ibcast(other, 4, MPI_DOUBLE, 1, second, &pair[1]);
    MPI_Iallreduce(in, out, 6, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &pair[0]);
    if (me % 2 == 0) MPI_Ibcast(other, 4, MPI_DOUBLE, 1, second, &pair[1]);
    MPI_Wait(&pair[1], MPI_STATUS_IGNORE);
    MPI_Barrier(second);
    MPI_Wait(&pair[0], MPI_STATUS_IGNORE);

    MPI_Allreduce_init(in, out, 3, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD, MPI_INFO_NULL, &pair[0]);
    MPI_Bcast_init(other, 2, MPI_DOUBLE, 3, MPI_COMM_WORLD, MPI_INFO_NULL, &pair[1]);
    // Intel MPI hangs if the ranks start them in different orders, which MPI allows.
    const int first_started = under_intel_mpi() ? 0 : me % 2;
    for (int round = 0; round < 2; round++) {
        refill();
        MPI_Start(&pair[first_started]);
        MPI_Start(&pair[1 - first_started]);
        MPI_Waitall(2, pair, (MPI_Status[2]){{0}});
    }
    MPI_Request_free(&pair[0]), MPI_Request_free(&pair[1]);
}

static void topologies(void) {
    MPI_Comm grid, row, ring, star;
    // Where one rank is the neighbour on both sides, Intel MPI swaps its two blocks.
    MPI_Cart_create(MPI_COMM_WORLD, 2, (int[]){2, 2}, (int[]){!under_intel_mpi(), 0}, 0, &grid);
    refill(), MPI_Neighbor_alltoall(in, 2, MPI_DOUBLE, out, 2, MPI_DOUBLE, grid);
    MPI_Cart_sub(grid, (int[]){0, 1}, &row);
    refill(), MPI_Neighbor_allgather(in, 3, MPI_DOUBLE, out, 3, MPI_DOUBLE, row);

    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, (int[]){(me + 3) % 4}, (int[]){1}, 1, (int[]){(me + 1) % 4},
                                   (int[]){1}, MPI_INFO_NULL, 0, &ring);
    const int mine[] = {me + 1}, theirs[] = {(me + 3) % 4 + 1};
    refill(), MPI_Neighbor_alltoallv(in, mine, (int[]){2}, MPI_DOUBLE, out, theirs, (int[]){1}, MPI_DOUBLE, ring);
    refill(), MPI_Neighbor_allgatherv(in, me + 1, MPI_DOUBLE, out, theirs, (int[]){0}, MPI_DOUBLE, ring);
    refill(), MPI_Neighbor_alltoallw(in, mine, (MPI_Aint[]){8}, (MPI_Datatype[]){MPI_INT}, out, theirs,
                                     (MPI_Aint[]){16}, (MPI_Datatype[]){MPI_INT}, ring);

    MPI_Graph_create(MPI_COMM_WORLD, 4, (int[]){3, 4, 5, 6}, (int[]){3, 1, 2, 0, 0, 0}, 0, &star);
    refill(), MPI_Neighbor_allgather(in, 1, MPI_DOUBLE, out, 1, MPI_DOUBLE, star);
    MPI_Comm_free(&row), MPI_Comm_free(&grid), MPI_Comm_free(&ring), MPI_Comm_free(&star);
}

/* Rank 0 is one group and the other three, in reverse, are the other. */
static void two_groups(void) {
    MPI_Comm group, bridge, merged;
    MPI_Comm_split(MPI_COMM_WORLD, me > 0, -me, &group);
    MPI_Intercomm_create(group, 0, MPI_COMM_WORLD, me > 0 ? 0 : 3, 7, &bridge);
    const int root = me == 0 ? 1 : me == 2 ? MPI_ROOT : MPI_PROC_NULL;
    refill(), MPI_Bcast(in, 3, MPI_DOUBLE, root, bridge);
    refill(), MPI_Reduce(in, out, 3, MPI_DOUBLE, MPI_SUM, root, bridge);
    refill(), MPI_Gather(in, 2, MPI_DOUBLE, out, 2, MPI_DOUBLE, me == 0 ? MPI_ROOT : 0, bridge);
    refill(), MPI_Allgather(in, me > 0 ? 1 : 4, MPI_DOUBLE, out, me > 0 ? 4 : 1, MPI_DOUBLE, bridge);
    refill(), MPI_Alltoall(in, 2, MPI_DOUBLE, out, 2, MPI_DOUBLE, bridge);
    refill(), MPI_Allreduce(in, out, 5, MPI_DOUBLE, MPI_SUM, bridge);
    MPI_Intercomm_merge(bridge, me == 0, &merged);
    refill(), MPI_Allgather(in, 1, MPI_DOUBLE, out, 1, MPI_DOUBLE, merged);
    blocking_calls(group);
    MPI_Comm_free(&merged), MPI_Comm_free(&bridge), MPI_Comm_free(&group);
}

static void subgroups(void) {
    MPI_Group world, some;
    MPI_Comm created, grouped;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 2, (int[]){3, 1}, &some);
    MPI_Comm_create(MPI_COMM_WORLD, some, &created);
    if (me % 2 == 0) return;
    MPI_Comm_create_group(MPI_COMM_WORLD, some, 5, &grouped);
    refill(), MPI_Scan(in, out, 2, MPI_DOUBLE, MPI_SUM, created);
    refill(), MPI_Bcast(in, 2, MPI_DOUBLE, 0, grouped);
    refill(), MPI_Allreduce(in, out, 2, MPI_DOUBLE, MPI_SUM, MPI_COMM_SELF);
    MPI_Comm_free(&created), MPI_Comm_free(&grouped);
}

int main(int argc, char** argv) {
    MPI_Comm second;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_Comm_dup(MPI_COMM_WORLD, &second);
    blocking_calls(MPI_COMM_WORLD);
    derived_types();
    requests(second);
    topologies();
    two_groups();
    subgroups();
    MPI_Comm_free(&second);
    MPI_Finalize();
    return 0;
}
