// Every collective that moves data, in every form. Each form must give what the library's blocking call gives.
#define _GNU_SOURCE
#include "scenario.h"

enum { room = 64, most_ranks = 8 };
static int in[room];
static int out[room];
static int expected[room];
static int same_as_blocking = 1;
static int starts = 2;

// Null for the large counts of a library that predates them. Open MPI 4 has its persistent calls as extensions.
typedef int (*Function)();
static Function function(const char* first_letter, const char* name, const char* suffix) {
    const char* prefix = strstr(suffix, "_init") && !dlsym(RTLD_DEFAULT, "MPI_Barrier_init") ? "MPIX_" : "MPI_";
    char symbol[64];
    snprintf(symbol, sizeof symbol, "%s%s%s%s", prefix, first_letter, name, suffix);
    if (*first_letter) symbol[5] += 'a' - 'A';
    return (Function)dlsym(RTLD_DEFAULT, symbol);
}

static void reset(void) {
    for (int index = 0; index < room; ++index) in[index] = out[index] = 100 * rank + index;
}

static void compare(void) { EXPECT(!same_as_blocking || memcmp(out, expected, sizeof out) == 0); }

// MPICH 4.0 copies a rank's own block when a persistent call is made, not at its start, so no reset comes in between.
#define UNPACKED(...) __VA_ARGS__
#define THREE_FORMS(name, suffix, parameters)                                          \
    reset();                                                                           \
    EXPECT(function("", #name, suffix)(UNPACKED parameters) == MPI_SUCCESS);           \
    compare(), reset();                                                                \
    function("I", #name, suffix)(UNPACKED parameters, &request);                       \
    MPI_Wait(&request, MPI_STATUS_IGNORE);                                             \
    compare(), reset();                                                                \
    function("", #name, "_init" suffix)(UNPACKED parameters, MPI_INFO_NULL, &request); \
    for (int start = 0; start < starts; ++start) {                                     \
        start == 0 ? MPI_Start(&request) : MPI_Startall(1, &request);                  \
        MPI_Wait(&request, MPI_STATUS_IGNORE);                                         \
        compare();                                                                     \
    }                                                                                  \
    MPI_Request_free(&request)

// The arguments are written once, with names that stand for ints first and for large counts afterwards.
#define ALL_FORMS(name, parameters)                        \
    do {                                                   \
        MPI_Request request;                               \
        {                                                  \
            const int two = 2, mine = rank + 1;            \
            const struct Vectors* v = &vectors;            \
            reset();                                       \
            PMPI_##name parameters;                        \
            memcpy(expected, out, sizeof out);             \
            THREE_FORMS(name, "", parameters);             \
        }                                                  \
        if (MPI_VERSION >= 4) {                            \
            const MPI_Count two = 2, mine = rank + 1;      \
            const struct LargeVectors* v = &large_vectors; \
            THREE_FORMS(name, "_c", parameters);           \
        }                                                  \
    } while (0)

#define VECTORS(Count, Place)                                        \
    {                                                                \
        Count rising[most_ranks], own[most_ranks], twos[most_ranks]; \
        Place places[most_ranks], bytes[most_ranks];                 \
    }
static struct Vectors VECTORS(int, int) vectors;
static struct LargeVectors VECTORS(MPI_Count, MPI_Aint) large_vectors;

static void every_form(void) {
    MPI_Datatype types[most_ranks];
    MPI_Aint addresses[most_ranks];
    for (int peer = 0; peer < most_ranks; ++peer) {
        large_vectors.rising[peer] = vectors.rising[peer] = peer + 1;
        large_vectors.own[peer] = vectors.own[peer] = rank + 1;
        large_vectors.twos[peer] = vectors.twos[peer] = 2;
        large_vectors.places[peer] = vectors.places[peer] = 5 * peer;
        large_vectors.bytes[peer] = addresses[peer] = vectors.bytes[peer] = 5 * peer * sizeof(int);
        types[peer] = MPI_INT;
    }
    const int open_ends = 0;
    MPI_Comm line;
    MPI_Cart_create(WORLD, 1, &size, &open_ends, 0, &line);
    MPI_Comm_set_name(line, "line");

    MPI_Request request;
    reset();
    memcpy(expected, out, sizeof out);
    THREE_FORMS(Barrier, "", (WORLD));
    ALL_FORMS(Bcast, (out, two, MPI_INT, 1, WORLD));
    ALL_FORMS(Gather, (in, two, MPI_INT, out, two, MPI_INT, 1, WORLD));
    ALL_FORMS(Gatherv, (in, mine, MPI_INT, out, v->rising, v->places, MPI_INT, 1, WORLD));
    // MPICH 4.0 fails on the second start of this one.
    starts = 1;
    ALL_FORMS(Scatter, (in, two, MPI_INT, out, two, MPI_INT, 1, WORLD));
    starts = 2;
    ALL_FORMS(Scatterv, (in, v->rising, v->places, MPI_INT, out, mine, MPI_INT, 1, WORLD));
    ALL_FORMS(Allgather, (in, two, MPI_INT, out, two, MPI_INT, WORLD));
    ALL_FORMS(Allgatherv, (in, mine, MPI_INT, out, v->rising, v->places, MPI_INT, WORLD));
    ALL_FORMS(Alltoall, (in, two, MPI_INT, out, two, MPI_INT, WORLD));
    ALL_FORMS(Alltoallv, (in, v->own, v->places, MPI_INT, out, v->rising, v->places, MPI_INT, WORLD));
    ALL_FORMS(Alltoallw, (in, v->own, v->bytes, types, out, v->rising, v->bytes, types, WORLD));
    ALL_FORMS(Allreduce, (in, out, two, MPI_INT, MPI_SUM, WORLD));
    ALL_FORMS(Reduce_scatter, (in, out, v->rising, MPI_INT, MPI_MIN, WORLD));
    ALL_FORMS(Reduce_scatter_block, (in, out, two, MPI_INT, MPI_PROD, WORLD));
    ALL_FORMS(Scan, (in, out, two, MPI_INT, MPI_BXOR, WORLD));
    ALL_FORMS(Neighbor_allgather, (in, two, MPI_INT, out, two, MPI_INT, line));
    ALL_FORMS(Neighbor_allgatherv, (in, two, MPI_INT, out, v->twos, v->places, MPI_INT, line));
    ALL_FORMS(Neighbor_alltoall, (in, two, MPI_INT, out, two, MPI_INT, line));
    ALL_FORMS(Neighbor_alltoallv, (in, v->twos, v->places, MPI_INT, out, v->twos, v->places, MPI_INT, line));
    ALL_FORMS(Neighbor_alltoallw, (in, v->twos, addresses, types, out, v->twos, addresses, types, line));
    // What these leave in the buffer of a rank that gets no result is not defined.
    same_as_blocking = rank == 1;
    ALL_FORMS(Reduce, (in, out, two, MPI_INT, MPI_MAX, 1, WORLD));
    ALL_FORMS(Exscan, (in, out, two, MPI_INT, MPI_SUM, WORLD));
    MPI_Comm_free(&line);
}

static void in_place(void) {
    const int counts[] = {1, 2, 3}, places[] = {0, 4, 8};
    const int root = rank == 1;
    // What is not significant is garbage.
#ifdef MPI_ABI
    // MPICH crashes as it translates a handle that is garbage.
    const MPI_Datatype junk = MPI_DATATYPE_NULL;
#else
    const MPI_Datatype junk = (MPI_Datatype)0x1230;
#endif
    const int* const nowhere = (const int*)8;
    reset();
    MPI_Gather(root ? MPI_IN_PLACE : in, root ? -7 : 2, root ? junk : MPI_INT, root ? out : (void*)8, root ? 2 : -7,
               root ? MPI_INT : junk, 1, WORLD);
    MPI_Gatherv(root ? MPI_IN_PLACE : in, rank + 1, MPI_INT, out, root ? counts : nowhere, root ? places : nowhere,
                root ? MPI_INT : junk, 1, WORLD);
    MPI_Scatterv(in, root ? counts : nowhere, root ? places : nowhere, root ? MPI_INT : junk, root ? MPI_IN_PLACE : out,
                 rank + 1, MPI_INT, 1, WORLD);
    MPI_Allgather(MPI_IN_PLACE, -7, MPI_DATATYPE_NULL, out, 2, MPI_INT, WORLD);
    MPI_Allgatherv(MPI_IN_PLACE, -7, MPI_DATATYPE_NULL, out, counts, places, MPI_INT, WORLD);
    MPI_Alltoall(MPI_IN_PLACE, -7, MPI_DATATYPE_NULL, out, 2, MPI_INT, WORLD);
    MPI_Allreduce(MPI_IN_PLACE, out, 2, MPI_INT, MPI_SUM, WORLD);
    MPI_Reduce_scatter(MPI_IN_PLACE, out, counts, MPI_INT, MPI_SUM, WORLD);
    MPI_Reduce(root ? MPI_IN_PLACE : in, root ? out : NULL, 2, MPI_INT, MPI_SUM, 1, WORLD);
}

// More than an int holds. A library without large counts has this function only under --repair, which cannot mend a
// reduction with the program's own operation, and must refuse it rather than wrap.
static void leave_alone(void* from, void* to, int* count, MPI_Datatype* type) {}

static void too_large(void) {
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Datatype nothing;
    MPI_Op own;
    MPI_Type_contiguous(0, MPI_INT, &nothing);
    MPI_Type_commit(&nothing);
    MPI_Op_create(leave_alone, 1, &own);
    reset();
    EXPECT(function("", "Reduce", "_c")(in + 1, out, (MPI_Count)1, MPI_INT, MPI_SUM, 0, WORLD) == MPI_SUCCESS);
    EXPECT(out[0] == 1);
    const int code = function("", "Allreduce", "_c")(MPI_IN_PLACE, out, ((MPI_Count)1 << 32) + 2, nothing, own, WORLD);
    EXPECT(code == (MPI_VERSION >= 4 ? MPI_SUCCESS : MPI_ERR_COUNT));
    MPI_Barrier(WORLD);
}

SCENARIOS(SCENARIO(every_form), SCENARIO(in_place), SCENARIO(too_large))
