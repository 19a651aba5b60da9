#pragma once

#include <mpi.h>
#include <stdio.h>

static int rank;

#define EXPECT(condition)                                                        \
    do {                                                                         \
        if (!(condition)) {                                                      \
            printf("rank %d, line %d: wrong: %s\n", rank, __LINE__, #condition); \
            fflush(stdout);                                                      \
            MPI_Abort(MPI_COMM_WORLD, 3);                                        \
        }                                                                        \
    } while (0)
