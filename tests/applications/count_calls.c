// An independent count of a program's collectives. Preloaded in front of Lockstep, it sees each call as the program
// makes it. It needs no mpi.h, because every argument of these functions travels as one machine word.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#define COLLECTIVES(X)                \
    X(Allgather, allgather)           \
    X(Allgatherv, allgatherv)         \
    X(Allreduce, allreduce)           \
    X(Alltoall, alltoall)             \
    X(Alltoallv, alltoallv)           \
    X(Barrier, barrier)               \
    X(Bcast, bcast)                   \
    X(Gather, gather)                 \
    X(Gatherv, gatherv)               \
    X(Reduce, reduce)                 \
    X(Reduce_scatter, reduce_scatter) \
    X(Scan, scan)                     \
    X(Scatter, scatter)               \
    X(Scatterv, scatterv)             \
    X(Cart_create, cart_create)       \
    X(Comm_create, comm_create)       \
    X(Comm_dup, comm_dup)             \
    X(Comm_split, comm_split)         \
    X(Comm_free, comm_free)

#define WORDS void *a, void *b, void *c, void *d, void *e, void *f, void *g, void *h, void *i, void *j

// A Fortran binding may call the C one, and a repaired call may make others.
static int depth;

#define WRAP(function, counter)                                  \
    __attribute__((visibility("default"))) int function(WORDS) { \
        static int (*next)(WORDS);                               \
        if (!next) *(void**)&next = dlsym(RTLD_NEXT, #function); \
        if (depth++ == 0) ++(counter);                           \
        const int result = next(a, b, c, d, e, f, g, h, i, j);   \
        --depth;                                                 \
        return result;                                           \
    }
#define COUNT(Name, name)          \
    static long name##_calls;      \
    WRAP(MPI_##Name, name##_calls) \
    WRAP(mpi_##name##_, name##_calls)
COLLECTIVES(COUNT)

__attribute__((destructor)) static void write_counts(void) {
    const char* rank = getenv("OMPI_COMM_WORLD_RANK") ? getenv("OMPI_COMM_WORLD_RANK") : getenv("PMI_RANK");
    FILE* file = rank ? fopen("counts.txt", "a") : NULL;
    if (!file) return;
#define PRINT(Name, name) fprintf(file, "%s %s %ld\n", rank, #name, name##_calls);
    COLLECTIVES(PRINT)
    fclose(file);
}
