/* The corrected collectives for C. Each call means what the C++ call of the same name does; see docs/collectives.md.
 *
 * Functions return LOCKSTEP_OK or the kind of error. A NULL group is MPI's world, and NULL options are the defaults.
 * Outside its group, a call does nothing and succeeds. A tensor that counts only at the root may be NULL elsewhere. */
#ifndef LOCKSTEP_COLLECTIVES_H
#define LOCKSTEP_COLLECTIVES_H

#include <dlpack/dlpack.h>
#include <stddef.h>
#include <stdint.h>

#include "lockstep/collectives/export.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    LOCKSTEP_OK,
    LOCKSTEP_MISMATCH,
    LOCKSTEP_INVALID_ARGUMENT,
    LOCKSTEP_INDEX_OUT_OF_RANGE,
    LOCKSTEP_UNSUPPORTED,
    LOCKSTEP_OUT_OF_MEMORY,
    LOCKSTEP_TRANSPORT_FAILED
} lockstep_status;

typedef enum { LOCKSTEP_SUM, LOCKSTEP_PROD, LOCKSTEP_MIN, LOCKSTEP_MAX, LOCKSTEP_MEAN } lockstep_op;
typedef enum { LOCKSTEP_PIPELINE_ACROSS_NODES, LOCKSTEP_PIPELINE_ALWAYS, LOCKSTEP_PIPELINE_NEVER } lockstep_pipelining;

/* The DLDataType code of bool, which dlpack.h has had only since 0.8. */
#define LOCKSTEP_DLPACK_BOOL 6

typedef struct lockstep_group lockstep_group;
typedef struct lockstep_grid lockstep_grid;

/* Make one with lockstep_world_rank or lockstep_group_rank. */
typedef struct {
    int rank;
    int in_world;
} lockstep_root;

static inline lockstep_root lockstep_world_rank(int rank) {
    const lockstep_root root = {rank, 1};
    return root;
}

static inline lockstep_root lockstep_group_rank(int rank) {
    const lockstep_root root = {rank, 0};
    return root;
}

/* All zeros are the defaults. */
typedef struct {
    int skip_agreement;
    lockstep_pipelining pipelining;
    int64_t chunk_bytes;
    void* stream; /* a cudaStream_t */
} lockstep_options;

/* Where a result goes whose length the call works out. Start from all zeros. */
typedef struct {
    const DLTensor* into;
    /* Without `into`: returns memory for `wanted`, in C order, or NULL if there is none. */
    void* (*allocate)(void* context, const DLTensor* wanted);
    void* context;
    /* If not NULL, gather, all_gather and all_to_all store here how many rows came from each rank. */
    int64_t* lengths;
    /* With neither `into` nor `allocate`, the call sets this to new memory, or to NULL where there is no result.
     * Release it with result->deleter(result). */
    DLManagedTensor* result;
} lockstep_output;

/* The message of this thread's last error. It is the same on every rank. */
LOCKSTEP_COLLECTIVES_API const char* lockstep_last_error(void);

/* Groups. lockstep_group_of borrows an MPI_Comm; MPI_COMM_NULL gives a group that this process is not in. */
#define lockstep_group_of(comm, group) lockstep_group_of_handle((uintptr_t)(comm), (group))
LOCKSTEP_COLLECTIVES_API lockstep_status lockstep_group_of_handle(uintptr_t comm, lockstep_group** group);
LOCKSTEP_COLLECTIVES_API lockstep_status lockstep_group_world(lockstep_group** group);
/* Collective over the parent. The members are numbered in the order of the list. */
LOCKSTEP_COLLECTIVES_API lockstep_status lockstep_group_create(const lockstep_group* parent, const int* world_ranks,
                                                               int count, lockstep_group** group);
LOCKSTEP_COLLECTIVES_API void lockstep_group_free(lockstep_group* group);
/* This process's rank, or -1 outside the group. */
LOCKSTEP_COLLECTIVES_API int lockstep_group_own_rank(const lockstep_group* group);
LOCKSTEP_COLLECTIVES_API int lockstep_group_size(const lockstep_group* group);
LOCKSTEP_COLLECTIVES_API int lockstep_group_contains(const lockstep_group* group, int world_rank);
/* By group rank. It lasts as long as the group. */
LOCKSTEP_COLLECTIVES_API const int* lockstep_group_world_ranks(const lockstep_group* group);

/* With a NULL output, these four work in place. */
LOCKSTEP_COLLECTIVES_API lockstep_status lockstep_all_reduce(const lockstep_group* group, const DLTensor* input,
                                                             const DLTensor* output, lockstep_op op,
                                                             const lockstep_options* options);
LOCKSTEP_COLLECTIVES_API lockstep_status lockstep_reduce(const lockstep_group* group, const DLTensor* input,
                                                         const DLTensor* output, lockstep_op op, lockstep_root root,
                                                         const lockstep_options* options);
LOCKSTEP_COLLECTIVES_API lockstep_status lockstep_broadcast(const lockstep_group* group, const DLTensor* input,
                                                            const DLTensor* output, lockstep_root root,
                                                            const lockstep_options* options);
LOCKSTEP_COLLECTIVES_API lockstep_status lockstep_shuffle(const lockstep_group* group, const DLTensor* input,
                                                          const DLTensor* output, uint64_t seed, lockstep_root root,
                                                          const lockstep_options* options);

/* `lengths` is NULL, or has the rows for each rank of the group. */
LOCKSTEP_COLLECTIVES_API lockstep_status lockstep_reduce_scatter(const lockstep_group* group, const DLTensor* input,
                                                                 lockstep_output* output, const int64_t* lengths,
                                                                 lockstep_op op, const lockstep_options* options);
LOCKSTEP_COLLECTIVES_API lockstep_status lockstep_scatter(const lockstep_group* group, const DLTensor* input,
                                                          lockstep_output* output, const int64_t* lengths,
                                                          lockstep_root root, const lockstep_options* options);
LOCKSTEP_COLLECTIVES_API lockstep_status lockstep_all_to_all(const lockstep_group* group, const DLTensor* input,
                                                             lockstep_output* output, const int64_t* lengths,
                                                             const lockstep_options* options);
LOCKSTEP_COLLECTIVES_API lockstep_status lockstep_gather(const lockstep_group* group, const DLTensor* input,
                                                         lockstep_output* output, lockstep_root root,
                                                         const lockstep_options* options);
LOCKSTEP_COLLECTIVES_API lockstep_status lockstep_all_gather(const lockstep_group* group, const DLTensor* input,
                                                             lockstep_output* output, const lockstep_options* options);

LOCKSTEP_COLLECTIVES_API lockstep_status lockstep_all_reduce_indexed(const lockstep_group* group,
                                                                     const DLTensor* buffer, const DLTensor* indices,
                                                                     lockstep_op op, const lockstep_options* options);
LOCKSTEP_COLLECTIVES_API lockstep_status lockstep_all_reduce_ragged(const lockstep_group* group, const DLTensor* input,
                                                                    lockstep_output* output, lockstep_op op,
                                                                    const lockstep_options* options);

/* Overwrites `bytes` bytes with the root's. */
LOCKSTEP_COLLECTIVES_API lockstep_status lockstep_agree(const lockstep_group* group, void* value, size_t bytes,
                                                        lockstep_root root, const lockstep_options* options);
/* For a length that only the root knows. *agreed is from malloc, and NULL outside the group. */
LOCKSTEP_COLLECTIVES_API lockstep_status lockstep_agree_on_bytes(const lockstep_group* group, const void* value,
                                                                 size_t bytes, void** agreed, size_t* agreed_bytes,
                                                                 lockstep_root root, const lockstep_options* options);

typedef struct {
    int64_t shape[3];
    DLDataType dtype;
    DLDevice device; /* all zeros mean the host */
    int64_t overlap;
    int periodic;
} lockstep_grid_description;

/* `storage` may be NULL. Its `result` is not set, since the grid owns the memory that it allocates. */
LOCKSTEP_COLLECTIVES_API lockstep_status lockstep_grid_create(const lockstep_group* group,
                                                              const lockstep_grid_description* description,
                                                              const lockstep_output* storage, lockstep_grid** grid,
                                                              const lockstep_options* options);
LOCKSTEP_COLLECTIVES_API void lockstep_grid_free(lockstep_grid* grid);
/* [overlap + planes + overlap, y, z]. It lasts as long as the grid. */
LOCKSTEP_COLLECTIVES_API DLTensor lockstep_grid_local(const lockstep_grid* grid);
LOCKSTEP_COLLECTIVES_API int64_t lockstep_grid_first_plane(const lockstep_grid* grid);
LOCKSTEP_COLLECTIVES_API int64_t lockstep_grid_planes(const lockstep_grid* grid);
LOCKSTEP_COLLECTIVES_API lockstep_status lockstep_grid_scatter(lockstep_grid* grid, const DLTensor* whole,
                                                               lockstep_root root, const lockstep_options* options);
LOCKSTEP_COLLECTIVES_API lockstep_status lockstep_grid_synchronize(lockstep_grid* grid,
                                                                   const lockstep_options* options);
LOCKSTEP_COLLECTIVES_API lockstep_status lockstep_grid_gather(lockstep_grid* grid, lockstep_output* output,
                                                              lockstep_root root, const lockstep_options* options);

#ifdef __cplusplus
}
#endif

#endif
