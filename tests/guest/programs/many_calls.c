// One of each kind of call that makes the tracer allocate. It prints their results.
#include <lockstep/annotate.h>
#include <mpi.h>
#include <stdio.h>

void start_counting(void) __attribute__((weak));

int main(int argc, char** argv) {
    if (start_counting) start_counting();
    int level = 0, in[8] = {1, 2, 3, 4, 5, 6, 7, 8}, out[8] = {0}, index = -1;
    const int counts[] = {2}, places[] = {0};
    const int64_t shape[] = {2, 1};
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm copy;
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    MPI_Comm_set_name(copy, "a name that is too long for a short string");
    lockstep_step();
    lockstep_label("a label that is too long for a short string");
    lockstep_buffer(in, "input", 2, shape, NULL);
    MPI_Allreduce(in, out, 2, MPI_INT, MPI_SUM, copy);
    MPI_Allgatherv(in, 2, MPI_INT, out + 2, counts, places, MPI_INT, copy);
    MPI_Datatype spaced;
    MPI_Type_vector(2, 1, 2, MPI_INT, &spaced);
    MPI_Type_commit(&spaced);
    MPI_Request requests[8];
    for (int each = 0; each < 8; ++each) requests[each] = MPI_REQUEST_NULL;
    MPI_Ibcast(in, 1, spaced, 0, copy, &requests[0]);
    MPI_Irecv(out + 4, 1, MPI_INT, 0, 0, copy, &requests[1]);
    MPI_Isend(in + 7, 1, MPI_INT, 0, 0, copy, &requests[2]);
    MPI_Waitany(8, requests, &index, MPI_STATUS_IGNORE);
    MPI_Status statuses[8];
    MPI_Waitall(8, requests, statuses);
    MPI_Comm_set_errhandler(copy, MPI_ERRORS_RETURN);
    const int refused = MPI_Bcast(in, 1, MPI_INT, 99, copy) != MPI_SUCCESS;
    MPI_Comm_free(&copy);
    const int code = MPI_Finalize();
    printf("%d %d %d %d %d %d %d\n", out[0], out[1], out[2], out[3], out[4], refused, code);
    return 0;
}
