// Four ranks with one bad value after another, each on a communicator of its name. "sound" leaves out the NaNs.
#include <lockstep/annotate.h>
#include <math.h>
#include <mpi.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

static int rank, sound;
static double in[2000], out[2000];

static MPI_Comm named(const char* name) {
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_name(comm, name);
    return comm;
}

static void fill(void) {
    for (int index = 0; index < 2000; ++index) in[index] = index + 10000 * rank;
}

// The round after the bad one ends its episode.
static int is_bad(int round) {
    fill();
    return !sound && round == 1 && rank == 3;
}

static void flat(MPI_Comm comm) {
    for (int round = 0; round < 3; ++round) {
        if (is_bad(round)) in[1500] = NAN;
        MPI_Allreduce(in, out, 2000, MPI_DOUBLE, MPI_SUM, comm);
    }
}

static void columns(MPI_Comm comm) {
    const int64_t shape[] = {20, 100}, strides[] = {1, 20};
    for (int round = 0; round < 3; ++round) {
        if (is_bad(round)) in[3] = INFINITY, in[1507] = in[1999] = NAN;
        lockstep_buffer(in, "in", 2, shape, strides);
        lockstep_buffer(out, "out", 2, shape, strides);
        MPI_Allreduce(in, out, 2000, MPI_DOUBLE, MPI_SUM, comm);
    }
}

static void peers(MPI_Comm comm) {
    for (int round = 0; round < 3; ++round) {
        if (is_bad(round)) in[1007] = NAN;
        MPI_Alltoall(in, 500, MPI_DOUBLE, out, 500, MPI_DOUBLE, comm);
    }
}

static void gaps(MPI_Comm comm) {
    const int counts[] = {2, 2, 2, 2}, places[] = {0, 10, 20, 30};
    for (int round = 0; round < 3; ++round) {
        if (is_bad(round)) in[5] = in[21] = NAN;
        MPI_Alltoallv(in, counts, places, MPI_DOUBLE, out, counts, places, MPI_DOUBLE, comm);
    }
}

static void complexes(MPI_Comm comm) {
    for (int round = 0; round < 3; ++round) {
        if (is_bad(round)) in[601] = in[1998] = in[1999] = -INFINITY;
        MPI_Allreduce(MPI_IN_PLACE, in, 1000, MPI_C_DOUBLE_COMPLEX, MPI_SUM, comm);
    }
}

static void own_block(MPI_Comm comm) {
    for (int round = 0; round < 3; ++round) {
        if (is_bad(round)) in[17] = NAN;
        MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, 5, MPI_DOUBLE, comm);
    }
}

static void structs(MPI_Comm comm) {
    struct Particle {
        int id;
        double place[2];
    };
    const int lengths[] = {1, 2};
    const MPI_Aint offsets[] = {0, offsetof(struct Particle, place)};
    const MPI_Datatype types[] = {MPI_INT, MPI_DOUBLE};
    MPI_Datatype type;
    MPI_Type_create_struct(2, lengths, offsets, types, &type);
    MPI_Type_commit(&type);
    for (int round = 0; round < 3; ++round) {
        struct Particle particles[] = {{-1, {1, 2}}, {7, {3, is_bad(round) ? NAN : 4}}, {8, {5, 6}}};
        MPI_Bcast(particles, 3, type, 3, comm);
    }
    MPI_Type_free(&type);
}

// Rank 2 writes to a buffer once the library is done with it, but before it has seen that.
static void spoil(MPI_Request* request, double* place) {
    for (int done = 0; !done;) PMPI_Request_get_status(*request, &done, MPI_STATUS_IGNORE);
    if (rank == 2) place[0] = place[2] = -1;
    MPI_Wait(request, MPI_STATUS_IGNORE);
}

static void spoiled_buffers(void) {
    MPI_Request request;
    fill();
    MPI_Iallreduce(in, out, 2000, MPI_DOUBLE, MPI_MAX, named("changed"), &request);
    spoil(&request, &in[1200]);
    fill();
    MPI_Iallreduce(in, out, 2000, MPI_DOUBLE, MPI_MAX, named("result"), &request);
    spoil(&request, &out[1300]);
    MPI_Ialltoall(in, 500, MPI_DOUBLE, out, 500, MPI_DOUBLE, named("delivery"), &request);
    spoil(&request, &out[507]);

    const MPI_Comm message = named("message"), send = named("send");
    if (rank == 1) MPI_Send(in, 100, MPI_DOUBLE, 2, 7, message);
    if (rank == 2) MPI_Irecv(out, 2000, MPI_DOUBLE, 1, 7, message, &request), spoil(&request, &out[40]);
    if (rank == 2) MPI_Issend(in, 50, MPI_DOUBLE, 0, 8, send, &request), spoil(&request, &in[30]);
    if (rank == 0) MPI_Recv(out, 50, MPI_DOUBLE, 2, 8, send, MPI_STATUS_IGNORE);
}

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    sound = strcmp(argv[1], "sound") == 0;
    if (strcmp(argv[1], "spoiled") == 0) {
        spoiled_buffers();
    } else {
        flat(named("flat"));
        peers(named("peers"));
        gaps(named("gaps"));
        complexes(named("complexes"));
        own_block(named("own_block"));
        structs(named("structs"));
        columns(named("columns"));
    }
    return MPI_Finalize();
}
