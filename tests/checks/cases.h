// Runs the named cases of a 4-rank program, each on a communicator of its own that bears the case's name.
#pragma once

#include <mpi.h>
#include <stdio.h>
#include <string.h>

#if MPI_VERSION < 4 && OMPI_MAJOR_VERSION < 5
#include <mpi-ext.h>
#define MPI_Allreduce_init MPIX_Allreduce_init
#define MPI_Bcast_init MPIX_Bcast_init
#endif
#if MPI_VERSION < 4
#define MPI_Allreduce_c MPI_Allreduce
#endif

enum { ranks = 4, room = 256 };

static int rank;
static int in[room];
static int out[room];

typedef struct {
    const char* name;
    void (*run)(MPI_Comm comm);
} Case;

#define CASE(name) \
    { #name, name }

static int is_named(const char* name, int argc, char** argv) {
    for (int word = 1; word < argc; ++word) {
        if (strcmp(argv[word], name) == 0) return 1;
    }
    return argc == 1;
}

static int run_cases(const Case* cases, size_t count, int argc, char** argv) {
    int provided = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (const Case* each = cases; each < cases + count; ++each) {
        if (!is_named(each->name, argc, argv)) continue;
        for (int index = 0; index < room; ++index) in[index] = out[index] = 1 + index + rank;
        MPI_Comm comm;
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        MPI_Comm_set_name(comm, each->name);
        each->run(comm);
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank == 0) printf("finished %s\n", each->name);
        fflush(stdout);
    }
    return MPI_Finalize();
}

static inline MPI_Datatype committed(MPI_Datatype type) {
    MPI_Type_commit(&type);
    return type;
}

static inline MPI_Datatype contiguous(int count, MPI_Datatype element) {
    MPI_Datatype type;
    MPI_Type_contiguous(count, element, &type);
    return committed(type);
}

static inline MPI_Datatype every_other(int count, MPI_Datatype element) {
    MPI_Datatype type;
    MPI_Type_vector(count, 1, 2, element, &type);
    return committed(type);
}

static inline MPI_Datatype record(MPI_Datatype first, MPI_Datatype second, MPI_Aint second_at) {
    MPI_Datatype type;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, second_at}, (MPI_Datatype[]){first, second}, &type);
    return committed(type);
}

static inline MPI_Comm split(MPI_Comm comm, int colour, int key) {
    MPI_Comm part;
    MPI_Comm_split(comm, colour, key, &part);
    return part;
}

// Between rank 0 and ranks 1 to 3.
static inline MPI_Comm one_against_three(MPI_Comm comm) {
    MPI_Comm between;
    MPI_Intercomm_create(split(comm, rank > 0, 0), 0, comm, rank > 0 ? 0 : 1, 7, &between);
    return between;
}

static inline MPI_Comm ring(MPI_Comm comm, int periodic) {
    MPI_Comm grid;
    MPI_Cart_create(comm, 1, (int[]){ranks}, &periodic, 0, &grid);
    return grid;
}
