/* Stands in for MPI's data collectives below the tracer and moves nothing, so that one job survives any number of
 * faulty programs. Communicators, datatypes and requests stay real. */
#include <mpi.h>
#include <stddef.h>

#define STAND_IN(name, lower, ...)                                                     \
    int MPI_##name(__VA_ARGS__) { return MPI_SUCCESS; }                                \
    int MPI_I##lower(__VA_ARGS__, MPI_Request* request) {                              \
        return PMPI_Irecv(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_SELF, request); \
    }

#define SENT const void *in, int sent, MPI_Datatype in_type
#define GOT void *out, int got, MPI_Datatype out_type
#define SENT_V const void *in, const int sent[], const int from[], MPI_Datatype in_type
#define GOT_V void *out, const int got[], const int to[], MPI_Datatype out_type
#define SENT_W(Offset) const void *in, const int sent[], const Offset from[], const MPI_Datatype in_types[]
#define GOT_W(Offset) void *out, const int got[], const Offset to[], const MPI_Datatype out_types[]
#define REDUCED(count) const void *in, void *out, count, MPI_Datatype type, MPI_Op op

STAND_IN(Barrier, barrier, MPI_Comm comm)
STAND_IN(Bcast, bcast, GOT, int root, MPI_Comm comm)
STAND_IN(Gather, gather, SENT, GOT, int root, MPI_Comm comm)
STAND_IN(Gatherv, gatherv, SENT, GOT_V, int root, MPI_Comm comm)
STAND_IN(Scatter, scatter, SENT, GOT, int root, MPI_Comm comm)
STAND_IN(Scatterv, scatterv, SENT_V, GOT, int root, MPI_Comm comm)
STAND_IN(Allgather, allgather, SENT, GOT, MPI_Comm comm)
STAND_IN(Allgatherv, allgatherv, SENT, GOT_V, MPI_Comm comm)
STAND_IN(Alltoall, alltoall, SENT, GOT, MPI_Comm comm)
STAND_IN(Alltoallv, alltoallv, SENT_V, GOT_V, MPI_Comm comm)
STAND_IN(Alltoallw, alltoallw, SENT_W(int), GOT_W(int), MPI_Comm comm)
STAND_IN(Reduce, reduce, REDUCED(int count), int root, MPI_Comm comm)
STAND_IN(Allreduce, allreduce, REDUCED(int count), MPI_Comm comm)
STAND_IN(Reduce_scatter, reduce_scatter, REDUCED(const int counts[]), MPI_Comm comm)
STAND_IN(Reduce_scatter_block, reduce_scatter_block, REDUCED(int count), MPI_Comm comm)
STAND_IN(Scan, scan, REDUCED(int count), MPI_Comm comm)
STAND_IN(Exscan, exscan, REDUCED(int count), MPI_Comm comm)
STAND_IN(Neighbor_allgather, neighbor_allgather, SENT, GOT, MPI_Comm comm)
STAND_IN(Neighbor_allgatherv, neighbor_allgatherv, SENT, GOT_V, MPI_Comm comm)
STAND_IN(Neighbor_alltoall, neighbor_alltoall, SENT, GOT, MPI_Comm comm)
STAND_IN(Neighbor_alltoallv, neighbor_alltoallv, SENT_V, GOT_V, MPI_Comm comm)
STAND_IN(Neighbor_alltoallw, neighbor_alltoallw, SENT_W(MPI_Aint), GOT_W(MPI_Aint), MPI_Comm comm)
