// What MPI 4 and 5 have added, beyond the forms of the collectives. A scenario that the library lacks prints "lacking".
#include "scenario.h"

static int values[4];
static int sums[4];

static void partitioned(void) {
#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
    MPI_Request requests[2];
    if (rank == 0) MPI_Psend_init(values, 2, 2, MPI_INT, 1, 5, WORLD, MPI_INFO_NULL, &requests[0]);
    if (rank == 1) MPI_Precv_init(values, 2, 2, MPI_INT, 0, 5, WORLD, MPI_INFO_NULL, &requests[0]);
    for (int round = 1; round <= 3; ++round) {
        if (rank == 0) values[3] = round;
        MPI_Start(&requests[0]);
        // An ordinary message with the same tag, which a partitioned one never matches.
        if (rank == 0) MPI_Isend(sums, 1, MPI_INT, 1, 5, WORLD, &requests[1]);
        if (rank == 1) MPI_Irecv(sums, 1, MPI_INT, 0, 5, WORLD, &requests[1]);
        if (rank == 0) MPI_Pready_range(0, 1, requests[0]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        EXPECT(values[3] == round);
    }
    MPI_Request_free(&requests[0]);
#else
    puts("lacking");
#endif
}

// Once MPI has said that a request is done, its buffers are the program's again.
static void statuses_of_many(void) {
#if MPI_VERSION > 4 || (MPI_VERSION == 4 && MPI_SUBVERSION >= 1)
    for (int way = 0; way < 3; ++way) {
        MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
        int done = 0, index = 0, indexes[2];
        MPI_Iallreduce(values, sums, 4, MPI_INT, MPI_SUM, WORLD, &requests[1]);
        while (!done) {
            if (way == 0) MPI_Request_get_status_all(2, requests, &done, MPI_STATUSES_IGNORE);
            if (way == 1) MPI_Request_get_status_any(2, requests, &index, &done, MPI_STATUS_IGNORE);
            if (way == 2) MPI_Request_get_status_some(2, requests, &done, indexes, MPI_STATUSES_IGNORE);
        }
        values[0] += 1;
        MPI_Allreduce(values, sums, 4, MPI_INT, MPI_SUM, WORLD);
        MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    }
#else
    puts("lacking");
#endif
}

// MPI 4 moved the errors that belong to no object from the world to MPI_COMM_SELF, and the libraries follow it in part.
static void error_without_an_object(void) {
    if (strstr(arguments[2], "world")) MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    if (strstr(arguments[2], "self")) MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Datatype type;
    MPI_Type_contiguous(-1, MPI_INT, &type);
    puts("returned");
}

SCENARIOS(SCENARIO(partitioned), SCENARIO(statuses_of_many), SCENARIO(error_without_an_object))
