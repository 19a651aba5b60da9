/* Tells Lockstep what MPI cannot. For C and C++; there is nothing to link, and without the tracer nothing happens.
 * All arguments are copied. */
#ifndef LOCKSTEP_ANNOTATE_H
#define LOCKSTEP_ANNOTATE_H

#include <stdint.h>

#include "tracer_lookup.h"

/* Describes the array at `data` for this thread's next collective, which may pass it on either side. `name` may be
 * NULL. `strides` are in elements, or NULL for C order. */
static __inline__ void lockstep_buffer(const void* data, const char* name, int ndim, const int64_t* shape,
                                       const int64_t* strides) {
    LOCKSTEP_CALL_TRACER_(lockstep_annotate_buffer, (const void*, const char*, int, const int64_t*, const int64_t*),
                          (data, name, ndim, shape, strides));
}

/* Labels this thread's next collective. */
static __inline__ void lockstep_label(const char* label) {
    LOCKSTEP_CALL_TRACER_(lockstep_annotate_label, (const char*), (label));
}

/* Marks the start of the program's next step or iteration. */
static __inline__ void lockstep_step(void) { LOCKSTEP_CALL_TRACER_(lockstep_annotate_step, (void), ()); }

#endif
