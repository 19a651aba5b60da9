/* Stands in for MPI's data collectives below the tracer and moves nothing, so that one job survives any number of
 * faulty programs. Communicators, datatypes and requests stay real. */
#include <stddef.h>

#include "signatures.h"

#define STAND_IN(Name, name, list)                                                     \
    int MPI_##Name(list(DECLARED)) { return MPI_SUCCESS; }                             \
    int MPI_I##name(list(DECLARED), MPI_Request* request) {                            \
        return PMPI_Irecv(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_SELF, request); \
    }

EACH_COLLECTIVE(STAND_IN)
