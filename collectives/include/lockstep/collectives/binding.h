/* What a binding to another language needs beside lockstep/collectives.h. The Python package is built on this. */
#ifndef LOCKSTEP_COLLECTIVES_BINDING_H
#define LOCKSTEP_COLLECTIVES_BINDING_H

#include "lockstep/collectives.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Whether the process has loaded and initialised an MPI. */
LOCKSTEP_COLLECTIVES_API int lockstep_mpi_is_running(void);
/* Loads the launcher's MPI if there is none, and initialises it if nobody has. If it did, it sets *started, and
 * lockstep_mpi_stop is due before the process exits. */
LOCKSTEP_COLLECTIVES_API lockstep_status lockstep_mpi_start(int* started);
LOCKSTEP_COLLECTIVES_API lockstep_status lockstep_mpi_stop(void);

/* Takes the place of the call of this name on a rank whose arguments are unusable. Both then fail on every rank. */
LOCKSTEP_COLLECTIVES_API lockstep_status lockstep_refuse(const lockstep_group* group, const char* call,
                                                         lockstep_status kind, const char* reason,
                                                         const lockstep_options* options);

/* The GPU that holds an address, or the current one for NULL. */
LOCKSTEP_COLLECTIVES_API lockstep_status lockstep_gpu_of(const void* address, int* ordinal);
/* Between any devices, and complete when it returns. */
LOCKSTEP_COLLECTIVES_API lockstep_status lockstep_tensor_copy(const DLTensor* from, const DLTensor* to, void* stream);
/* New memory with the dtype, shape and device of `wanted`, in C order. */
LOCKSTEP_COLLECTIVES_API lockstep_status lockstep_tensor_allocate(const DLTensor* wanted, DLManagedTensor** tensor);

typedef struct {
    void* data;
    int64_t bytes;
    int peer;
    int tag;
} lockstep_message;

/* Something other than MPI that moves host memory. Ranks are the group's. Each function returns 0 for success. */
typedef struct {
    void* context;
    /* In place, on int32, int64, float32 or float64, and never a mean. */
    int (*all_reduce)(void* context, const DLTensor* tensor, lockstep_op op);
    int (*broadcast)(void* context, void* data, int64_t bytes, int root);
    /* `data` holds every rank's block end to end, with this rank's already in its place. */
    int (*all_gather)(void* context, void* data, const int64_t* block_bytes);
    /* Involves only the ranks that have messages. */
    int (*exchange)(void* context, const lockstep_message* sends, int send_count, const lockstep_message* receives,
                    int receive_count);
} lockstep_transport;

/* On such a group, lockstep_group_create only checks the list; making the new transport is up to the binding. */
LOCKSTEP_COLLECTIVES_API lockstep_status lockstep_group_over(const lockstep_transport* transport, int rank,
                                                             const int* world_ranks, int size, lockstep_group** group);

#ifdef __cplusplus
}
#endif

#endif
