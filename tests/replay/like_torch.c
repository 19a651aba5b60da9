/* Correct calls on 4 ranks that torch.distributed can make too, though it spells them otherwise. */
#include <mpi.h>

static int in[64], out[64];

static void calls(MPI_Comm comm) {
    const int growing[] = {1, 2, 3, 4}, pairs[] = {2, 2, 2, 2}, apart[] = {24, 16, 8, 0};
    short shorts[4] = {1, -2, 3, (short)in[0]};
    int me;
    MPI_Request request;
    MPI_Comm_rank(comm, &me);
    MPI_Allreduce(in, out, 5, MPI_INT, MPI_SUM, comm);
    MPI_Allreduce(MPI_IN_PLACE, shorts, 4, MPI_SHORT, MPI_MIN, comm);
    MPI_Reduce(in, out, 5, MPI_INT, MPI_MAX, 1, comm);
    MPI_Ibcast(out, 3, MPI_INT, 1, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Gather(me == 0 ? MPI_IN_PLACE : in, 2, MPI_INT, out, 2, MPI_INT, 0, comm);
    MPI_Scatter(in, 2, MPI_INT, me == 0 ? MPI_IN_PLACE : out, 2, MPI_INT, 0, comm);
    MPI_Allgather(in, 2, MPI_INT, out, 2, MPI_INT, comm);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, out, 3, MPI_INT, comm);
    MPI_Allgatherv(in, me + 1, MPI_INT, out, growing, apart, MPI_INT, comm);
    MPI_Alltoall(in, 2, MPI_INT, out, 2, MPI_INT, comm);
    MPI_Alltoall(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, out, 2, MPI_INT, comm);
    MPI_Alltoallv(in, pairs, apart, MPI_INT, out, pairs, apart, MPI_INT, comm);
    MPI_Reduce_scatter_block(in, out, 2, MPI_INT, MPI_SUM, comm);
    MPI_Reduce_scatter(MPI_IN_PLACE, out, growing, MPI_INT, MPI_SUM, comm);
}

int main(int argc, char** argv) {
    int me;
    MPI_Comm backwards;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    for (int i = 0; i < 64; i++) in[i] = 100 * me + i;
    calls(MPI_COMM_WORLD);
    MPI_Comm_split(MPI_COMM_WORLD, 0, -me, &backwards);
    calls(backwards);
    MPI_Comm_free(&backwards);
    MPI_Finalize();
    return 0;
}
