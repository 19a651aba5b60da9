/* What the generated programs share. */
#include <assert.h>
#include <lockstep/annotate.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "signatures.h"
#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
#define PERSISTENT(name) MPI_##name##_init
#else
#define PERSISTENT(name) MPIX_##name##_init
#endif

/* A call goes to MPI directly, or through the program's own wrapper, the library, or both. */
#define OWN_WRAPPERS(Name, name, list)                                                 \
    int library_##Name(list(DECLARED)), library_I##name(list(DECLARED), MPI_Request*); \
    WRAPPERS(own, MPI, Name, name, list) WRAPPERS(both, library, Name, name, list)
EACH_COLLECTIVE(OWN_WRAPPERS)
void library_crash(void);
void library_block(void);

/* This rank's entry in a list with one per world rank. */
#define MINE(...) ((int[]){__VA_ARGS__})[me]

enum { kinds = 5, layouts = 7, slots = 32, slot_bytes = 8192, most_ranks = 8 };

static int me;
static char inputs[slots][slot_bytes], outputs[slots][slot_bytes];
/* The layouts of one kind share a signature: one element in the first, two in the others. Then MPI_DATATYPE_NULL. */
static MPI_Datatype types[kinds * layouts + 1], typed_blocks[slots][2][most_ranks];
static MPI_Op ops[5];
static MPI_Request requests[slots];
static MPI_Aint offsets[slots][2][most_ranks];

static void keep_inout(void* in, void* inout, int* length, MPI_Datatype* type) {}

static MPI_Datatype* types_of(MPI_Datatype* list, int count, const int* indexes) {
    for (int i = 0; i < count; i++) list[i] = types[indexes[i]];
    return list;
}

static MPI_Aint* addresses_of(MPI_Aint* list, int count, const int* values) {
    for (int i = 0; i < count; i++) list[i] = values[i];
    return list;
}

static MPI_Group group_of(MPI_Comm comm, int count, const int* ranks) {
    MPI_Group all, some;
    MPI_Comm_group(comm, &all);
    MPI_Group_incl(all, count, ranks, &some);
    return some;
}

static void make_layouts(MPI_Datatype basic, MPI_Datatype* layout) {
    int size;
    MPI_Type_size(basic, &size);
    layout[0] = basic;
    MPI_Type_contiguous(2, basic, &layout[1]);
    MPI_Type_vector(2, 1, 2, basic, &layout[2]);
    MPI_Type_indexed(2, (int[]){1, 1}, (int[]){2, 0}, basic, &layout[3]);
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 2 * size}, (MPI_Datatype[]){basic, basic}, &layout[4]);
    MPI_Type_create_subarray(2, (int[]){2, 2}, (int[]){2, 1}, (int[]){0, 1}, MPI_ORDER_C, basic, &layout[5]);
    MPI_Type_create_resized(layout[1], 0, 3 * size, &layout[6]);
    for (int i = 1; i < layouts; i++) MPI_Type_commit(&layout[i]);
}

/* It shows whether a rank that runs alone has got the job's results. */
static void print_memory_sum(void) {
    if (getenv("PRINT_MEMORY_SUMS") == NULL) return;
    unsigned long sum = 0;
    for (int slot = 0; slot < slots; slot++) {
        for (int i = 0; i < slot_bytes; i++) sum = (sum * 31 + inputs[slot][i]) * 31 + outputs[slot][i];
    }
    printf("rank %d: %lx\n", me, sum);
}

static void set_up(void) {
    atexit(print_memory_sum);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    const MPI_Datatype basics[kinds] = {MPI_INT, MPI_DOUBLE, MPI_FLOAT, MPI_INT64_T, MPI_SHORT};
    for (int kind = 0; kind < kinds; kind++) make_layouts(basics[kind], &types[kind * layouts]);
    types[kinds * layouts] = MPI_DATATYPE_NULL;
    memcpy(ops, (MPI_Op[]){MPI_SUM, MPI_MAX, MPI_MIN, MPI_PROD}, 4 * sizeof(MPI_Op));
    MPI_Op_create(keep_inout, 0, &ops[4]);
    for (int slot = 0; slot < slots; slot++) requests[slot] = MPI_REQUEST_NULL;
}

/* Small bytes make finite numbers of every kind. */
static void start_program(void) {
    print_memory_sum();
    lockstep_step();
    for (int slot = 0; slot < slots; slot++) {
        for (int i = 0; i < slot_bytes; i++) inputs[slot][i] = outputs[slot][i] = (char)((i / 2 + slot + me) % 7);
    }
}
