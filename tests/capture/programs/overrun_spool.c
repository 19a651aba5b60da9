/* Runs over the end of a buffer that lies just below one of the spool's mappings: the one that the argument counts. */
#define _GNU_SOURCE
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    for (int round = 0; round < 5; round++) MPI_Barrier(MPI_COMM_WORLD);
    MPI_Sendrecv(NULL, 0, MPI_INT, 0, 0, NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);

    const size_t page = sysconf(_SC_PAGESIZE);
    FILE* const maps = fopen("/proc/self/maps", "r");
    char line[4096];
    for (int wanted = atoi(argv[1]); fgets(line, sizeof line, maps);) {
        char *start, *end;
        if (!strstr(line, " rw-s ") || !strstr(line, argv[2]) || wanted-- > 0) continue;
        sscanf(line, "%p-%p", (void**)&start, (void**)&end);
        mmap(start - page, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
        for (volatile char* at = start - 1; at < end; at++) *at = 0; /* the overrun */
    }
    return MPI_Finalize();
}
