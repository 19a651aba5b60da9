/* MPI's data collectives. EACH_COLLECTIVE calls X(Name, name, list) for each, where `list` gives P(type, name) for
 * every parameter. */
#include <mpi.h>

#define DECLARED(type, name) type name
#define PASSED(type, name) name

#define SENT(P) P(const void*, in), P(int, sent), P(MPI_Datatype, in_type)
#define GOT(P) P(void*, out), P(int, got), P(MPI_Datatype, out_type)
#define SENT_V(P) P(const void*, in), P(const int*, sent), P(const int*, from), P(MPI_Datatype, in_type)
#define GOT_V(P) P(void*, out), P(const int*, got), P(const int*, to), P(MPI_Datatype, out_type)
#define SENT_W(P, Offset) \
    P(const void*, in), P(const int*, sent), P(const Offset*, from), P(const MPI_Datatype*, in_types)
#define GOT_W(P, Offset) P(void*, out), P(const int*, got), P(const Offset*, to), P(const MPI_Datatype*, out_types)
#define REDUCED(P, Count) P(const void*, in), P(void*, out), P(Count, count), P(MPI_Datatype, type), P(MPI_Op, op)
#define ON(P) P(MPI_Comm, comm)
#define AT_ROOT(P) P(int, root), ON(P)

#define BCAST(P) GOT(P), AT_ROOT(P)
#define GATHER(P) SENT(P), GOT(P), AT_ROOT(P)
#define GATHERV(P) SENT(P), GOT_V(P), AT_ROOT(P)
#define SCATTERV(P) SENT_V(P), GOT(P), AT_ROOT(P)
#define ALLGATHER(P) SENT(P), GOT(P), ON(P)
#define ALLGATHERV(P) SENT(P), GOT_V(P), ON(P)
#define ALLTOALLV(P) SENT_V(P), GOT_V(P), ON(P)
#define ALLTOALLW(P) SENT_W(P, int), GOT_W(P, int), ON(P)
#define NEIGHBOR_ALLTOALLW(P) SENT_W(P, MPI_Aint), GOT_W(P, MPI_Aint), ON(P)
#define REDUCE(P) REDUCED(P, int), AT_ROOT(P)
#define ALLREDUCE(P) REDUCED(P, int), ON(P)
#define REDUCE_SCATTER(P) REDUCED(P, const int*), ON(P)

#define EACH_COLLECTIVE(X)                                   \
    X(Barrier, barrier, ON)                                  \
    X(Bcast, bcast, BCAST)                                   \
    X(Gather, gather, GATHER)                                \
    X(Gatherv, gatherv, GATHERV)                             \
    X(Scatter, scatter, GATHER)                              \
    X(Scatterv, scatterv, SCATTERV)                          \
    X(Allgather, allgather, ALLGATHER)                       \
    X(Allgatherv, allgatherv, ALLGATHERV)                    \
    X(Alltoall, alltoall, ALLGATHER)                         \
    X(Alltoallv, alltoallv, ALLTOALLV)                       \
    X(Alltoallw, alltoallw, ALLTOALLW)                       \
    X(Reduce, reduce, REDUCE)                                \
    X(Allreduce, allreduce, ALLREDUCE)                       \
    X(Reduce_scatter, reduce_scatter, REDUCE_SCATTER)        \
    X(Reduce_scatter_block, reduce_scatter_block, ALLREDUCE) \
    X(Scan, scan, ALLREDUCE)                                 \
    X(Exscan, exscan, ALLREDUCE)                             \
    X(Neighbor_allgather, neighbor_allgather, ALLGATHER)     \
    X(Neighbor_allgatherv, neighbor_allgatherv, ALLGATHERV)  \
    X(Neighbor_alltoall, neighbor_alltoall, ALLGATHER)       \
    X(Neighbor_alltoallv, neighbor_alltoallv, ALLTOALLV)     \
    X(Neighbor_alltoallw, neighbor_alltoallw, NEIGHBOR_ALLTOALLW)

/* Defines OUTER_Name and OUTER_Iname, which call INNER_Name and INNER_Iname. */
#define WRAPPERS(OUTER, INNER, Name, name, list)                                \
    int OUTER##_##Name(list(DECLARED)) { return INNER##_##Name(list(PASSED)); } \
    int OUTER##_I##name(list(DECLARED), MPI_Request* request) { return INNER##_I##name(list(PASSED), request); }
