/* Lets a library show several MPI calls as one call in a trace. There is nothing to link, and without the tracer
 * nothing happens. */
#ifndef LOCKSTEP_COMPOSITE_H
#define LOCKSTEP_COMPOSITE_H

#include <stddef.h>
#include <stdint.h>

#include "tracer_lookup.h"

struct lockstep_composite_tensor {
    const void* data;  /* the first element */
    const char* dtype; /* NumPy's name, or "bfloat16" */
    int ndim;
    const int64_t* shape;
    const int64_t* strides; /* in elements, or NULL for C order */
    int cuda_device;        /* -1 for host memory */
};

struct lockstep_composite {
    size_t size;           /* sizeof(struct lockstep_composite), so that members can be added */
    const char* operation; /* as in the trace's op column: "allreduce", "bcast", "all_reduce_indexed" */
    const void* comm;      /* the address of an MPI_Comm */
    /* The input, or the only buffer; then the output. NULL where this rank has none. */
    const struct lockstep_composite_tensor* send;
    const struct lockstep_composite_tensor* recv;
    const char* reduce_op; /* "sum", "prod", "min", "max", "mean", or NULL */
    const char* settings;  /* other arguments that all ranks must pass alike, such as "overlap=1", or NULL */
    const void* site;      /* __builtin_return_address(0) in the function that the user called */
    int root;              /* a rank of comm; ignored unless the operation has a root */
    int in_place;
    int ragged; /* axis 0 may differ between ranks */
};

/* Whether the tracer is there. If not, there is no need to fill in a struct lockstep_composite. */
static __inline__ int lockstep_tracer_present(void) {
    static void* cache;
    return !!lockstep_lookup_(&cache, "lockstep_annotate_composite_begin");
}

/* This thread's MPI calls, until the matching end, are parts of this call. Only the outermost composite is shown. */
static __inline__ void lockstep_composite_begin(const struct lockstep_composite* call) {
    LOCKSTEP_CALL_TRACER_(lockstep_annotate_composite_begin, (const struct lockstep_composite*), (call));
}

/* For --payload, which otherwise reads only the parts: values that the open call takes in, and that no part carries. */
static __inline__ void lockstep_composite_input(const struct lockstep_composite_tensor* values) {
    LOCKSTEP_CALL_TRACER_(lockstep_annotate_composite_input, (const struct lockstep_composite_tensor*), (values));
}

/* `error` says why the call failed, or is NULL. */
static __inline__ void lockstep_composite_end(const char* error) {
    LOCKSTEP_CALL_TRACER_(lockstep_annotate_composite_end, (const char*), (error));
}

#endif
