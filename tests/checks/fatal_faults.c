// Faults that may hang or end the job, so each needs a job of its own. A comment on the faulty line gives the kind and
// the suspects; "elsewhere" says that the report may show another line. A job may stop before
// the calls that tell two kinds apart, and then either is right. "guard" marks what --guard stops before it runs.
#include <signal.h>
#include <stdlib.h>

#include "cases.h"

static void a_shorter_last_batch(MPI_Comm comm) {
    MPI_Alltoall(in, rank == 1 ? 3 : 8, MPI_INT, out, rank == 1 ? 3 : 8, MPI_INT, comm);  // count_mismatch 1 guard
}

static void the_total_as_the_receive_count(MPI_Comm comm) {
    MPI_Gather(in, 2, MPI_INT, out, 2 * ranks, MPI_INT, 2, comm);  // count_mismatch 2
}

static void a_stale_table_of_counts(MPI_Comm comm) {
    const int counts[ranks] = {1, 2, rank == 0 ? 4 : 3, 4};
    MPI_Reduce_scatter(in, out, counts, MPI_INT, MPI_SUM, comm);  // count_mismatch 0 guard
}

static void a_wider_halo(MPI_Comm comm) {
    const int width = rank == 2 ? 3 : 2;
    const MPI_Comm grid = ring(comm, 1);
    MPI_Neighbor_alltoall(in, width, MPI_INT, out, width, MPI_INT, grid);  // count_mismatch 2
}

static void a_count_across_an_intercommunicator(MPI_Comm comm) {
    const MPI_Comm between = one_against_three(comm);
    MPI_Bcast(in, rank == 3 ? 2 : 4, MPI_INT, rank == 0 ? MPI_ROOT : 0, between);  // count_mismatch 3 guard
}

static void each_rank_its_own_root(MPI_Comm comm) {
    MPI_Scatter(in, 1, MPI_INT, out, 1, MPI_INT, rank, comm);  // root_mismatch 0 1 2 3 guard
}

static void only_the_root_broadcasts(MPI_Comm comm) {
    MPI_Barrier(comm);
    if (rank == 3) MPI_Bcast(in, 1, MPI_INT, 3, comm);  // extra_call|op_mismatch 3
    for (int step = 0; step < 3; ++step) MPI_Allreduce(in, out, 2, MPI_INT, MPI_SUM, comm);
}

static void a_stray_call_among_look_alikes_on_two_ranks(MPI_Comm comm) {
    const MPI_Comm pair = split(comm, rank / 2, 0);
    for (int step = 0; step < 6; ++step) {
        MPI_Allreduce(in, out, 1, MPI_INT, MPI_SUM, pair);
        if (rank == 3 && step == 2) MPI_Allreduce(in + 1, out, 1, MPI_INT, MPI_SUM, pair);  // extra_call 3
    }
    MPI_Comm copy;
    MPI_Comm_dup(pair, &copy);
}

static void a_rank_without_work_skips_a_sum(MPI_Comm comm) {
    for (int step = 0; step < 4; ++step) {
        MPI_Bcast(in, 1, MPI_INT, 0, comm);
        if (rank != 2 || step != 1) MPI_Reduce(in, out, 1, MPI_INT, MPI_SUM, 0, comm);  // missing_rank 2
    }
    MPI_Barrier(comm);
}

static void a_rank_converges_early(MPI_Comm comm) {
    for (int step = 0; step < (rank == 1 ? 6 : 7); ++step) {
        MPI_Allreduce(in, out, 1, MPI_INT, MPI_MAX, comm);  // missing_rank|deadlock 1
    }
}

static void a_rank_exits(MPI_Comm comm) {
    MPI_Barrier(comm);
    if (rank == 3) exit(0);
    MPI_Allgather(in, 1, MPI_INT, out, 1, MPI_INT, comm);  // missing_rank 3 elsewhere
}

static void blocking_meets_nonblocking(MPI_Comm comm) {
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 0) MPI_Ibarrier(comm, &request);  // op_mismatch 0
    if (rank != 0) MPI_Barrier(comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void reduce_meets_allreduce(MPI_Comm comm) {
    if (rank == 2) MPI_Reduce(in, out, 4, MPI_INT, MPI_SUM, 0, comm);  // op_mismatch 2 guard
    if (rank != 2) MPI_Allreduce(in, out, 4, MPI_INT, MPI_SUM, comm);
}

static void two_calls_swapped(MPI_Comm comm) {
    if (rank == 1) MPI_Reduce(in, out, 1, MPI_INT, MPI_SUM, 0, comm);  // op_mismatch|missing_rank 1 elsewhere
    MPI_Bcast(in + 1, 1, MPI_INT, 0, comm);
    if (rank != 1) MPI_Reduce(in, out, 1, MPI_INT, MPI_SUM, 0, comm);
    MPI_Barrier(comm);
}

static void rows_and_columns_in_a_circle(MPI_Comm comm) {
    const MPI_Comm row = split(comm, rank / 2, 0), column = split(comm, rank % 2, 0);
    const int row_first = rank == 0 || rank == 3;
    for (int turn = 0; turn < 2; ++turn) MPI_Barrier(turn == row_first ? column : row);  // deadlock 0 1 2 3
}

static void a_synchronous_send_before_the_sum(MPI_Comm comm) {
    if (rank == 0) MPI_Ssend(in, 1, MPI_INT, 3, 0, comm);
    MPI_Allreduce(in, out, 1, MPI_INT, MPI_SUM, comm);  // deadlock 0 3
    if (rank == 3) MPI_Recv(out, 1, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
}

static void a_rank_left_out_of_the_grid(MPI_Comm comm) {
    MPI_Comm grid;
    MPI_Cart_create(comm, 1, (int[]){3}, (int[]){0}, 0, &grid);
    MPI_Bcast(in, 1, MPI_INT, 0, grid);  // not_member 3
}

static void in_place_at_a_rank_that_is_not_the_root(MPI_Comm comm) {
    MPI_Reduce(rank < 2 ? MPI_IN_PLACE : in, out, 1, MPI_INT, MPI_SUM, 0, comm);  // in_place_mismatch 1 guard
}

static void input_inside_the_output(MPI_Comm comm) {
    MPI_Allreduce(rank == 3 ? out + 2 : in, out, 4, MPI_INT, MPI_MAX, comm);  // buffer_overlap 3
}

static void a_start_that_one_rank_skips(MPI_Comm comm) {
    MPI_Request request;
    MPI_Allreduce_init(in, out, 2, MPI_INT, MPI_SUM, comm, MPI_INFO_NULL, &request);
    for (int round = rank == 2; round < 3; ++round) {
        MPI_Start(&request);  // missing_rank|deadlock 2 elsewhere
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

static void grids_of_two_shapes(MPI_Comm comm) {
    MPI_Comm grid;
    const int* const lengths = rank == 2 ? (int[]){4, 1} : (int[]){2, 2};
    MPI_Cart_create(comm, 2, lengths, (int[]){0, 0}, 0, &grid);  // invalid_argument 2 guard
}

static void a_file_that_only_one_rank_syncs(MPI_Comm comm) {
    MPI_File file;
    MPI_File_open(comm, "scratch", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    if (rank == 0) MPI_File_sync(file);  // extra_call 0
    MPI_File_close(&file);
}

static void crash_on_rank_2(void* input, void* sum, int* count, MPI_Datatype* type) {
    (void)input, (void)sum, (void)count, (void)type;
    if (rank == 2) raise(SIGSEGV);
}

static void a_crash_inside_the_operation(MPI_Comm comm) {
    MPI_Op op;
    MPI_Op_create(crash_on_rank_2, 1, &op);
    MPI_Reduce(in, out, 1, MPI_INT, op, 2, comm);  // died_in_call 2
}

int main(int argc, char** argv) {
    const Case cases[] = {
        CASE(a_shorter_last_batch),
        CASE(the_total_as_the_receive_count),
        CASE(a_stale_table_of_counts),
        CASE(a_wider_halo),
        CASE(a_count_across_an_intercommunicator),
        CASE(each_rank_its_own_root),
        CASE(only_the_root_broadcasts),
        CASE(a_stray_call_among_look_alikes_on_two_ranks),
        CASE(a_rank_without_work_skips_a_sum),
        CASE(a_rank_converges_early),
        CASE(a_rank_exits),
        CASE(blocking_meets_nonblocking),
        CASE(reduce_meets_allreduce),
        CASE(two_calls_swapped),
        CASE(rows_and_columns_in_a_circle),
        CASE(a_synchronous_send_before_the_sum),
        CASE(a_rank_left_out_of_the_grid),
        CASE(in_place_at_a_rank_that_is_not_the_root),
        CASE(input_inside_the_output),
        CASE(a_start_that_one_rank_skips),
        CASE(grids_of_two_shapes),
        CASE(a_file_that_only_one_rank_syncs),
        CASE(a_crash_inside_the_operation),
    };
    return run_cases(cases, sizeof cases / sizeof *cases, argc, argv);
}
