// Built into a program or as a library, it tells which functions are there before any other code of its own runs.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

// clang-format off
#define NAMES(EACH) \
    EACH(MPI_Barrier) EACH(PMPI_Barrier) EACH(MPI_Allreduce_c) EACH(MPI_Bcast_c) \
    EACH(PMPI_Bcast_c) EACH(MPI_Allreduce_init) EACH(MPIX_Allreduce_init) EACH(MPIX_Comm_agree) \
    EACH(MPI_Session_init) EACH(mpi_barrier_) EACH(mpi_bcast_f08ts_large_) EACH(ncclAllReduce)
// clang-format on

#define DECLARE(name) void name(void) __attribute__((weak));
NAMES(DECLARE)

#define ADDRESS(name) name,
static void (*volatile in_data[])(void) = {NAMES(ADDRESS)};

__attribute__((constructor)) static void tell(void) {
    int index = 0;
#define TELL(name)                                                                              \
    printf("%s: in code %d, in data %d, by name %d\n", #name, name != 0, in_data[index++] != 0, \
           dlsym(RTLD_DEFAULT, #name) != 0);
    NAMES(TELL)
    fflush(stdout);
}
