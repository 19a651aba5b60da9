/* How Lockstep's header-only interfaces find the tracer. Nothing here is for direct use. */
#ifndef LOCKSTEP_TRACER_LOOKUP_H
#define LOCKSTEP_TRACER_LOOKUP_H

/* NOLINTBEGIN(modernize-use-nullptr): this is C. */
#include <dlfcn.h>

/* A weak reference, so that a program needs no -ldl where dlsym is not in the C library. */
static void* lockstep_weak_dlsym_(void*, const char*) __attribute__((weakref("dlsym")));

/* The tracer's function of this name, or null. `cache` starts null, and points to itself once a search has failed. */
static __inline__ void* lockstep_lookup_(void** cache, const char* name) {
    void* found = __atomic_load_n(cache, __ATOMIC_RELAXED);
    if (!found) {
        if (lockstep_weak_dlsym_) found = lockstep_weak_dlsym_(0, name);
        if (!found) found = cache;
        __atomic_store_n(cache, found, __ATOMIC_RELAXED);
    }
    return found == (void*)cache ? 0 : found;
}
/* NOLINTEND(modernize-use-nullptr) */

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments bring their own. */
/* Calls the tracer's function `name`, of type void `parameters`, if the tracer is there. */
#define LOCKSTEP_CALL_TRACER_(name, parameters, arguments)                                   \
    do {                                                                                     \
        static void* lockstep_cache_;                                                        \
        void* lockstep_address_ = lockstep_lookup_(&lockstep_cache_, #name);                 \
        void(*lockstep_function_) parameters;                                                \
        if (!lockstep_address_) break;                                                       \
        __builtin_memcpy(&lockstep_function_, &lockstep_address_, sizeof lockstep_address_); \
        lockstep_function_ arguments;                                                        \
    } while (0)
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
