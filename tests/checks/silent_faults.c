// Faults that both MPIs let pass, so that one job holds them all. A comment on the faulty line gives the kind and the
// suspects; "hash" marks those that only checksums show, and "alone" those that other faults would hide.
#include <lockstep/annotate.h>
#include <math.h>
#include <pthread.h>
#include <semaphore.h>

#include "cases.h"

static const int ones[ranks] = {1, 1, 1, 1};
static const int steps[ranks] = {0, 1, 2, 3};

static void the_root_alone_uses_float(MPI_Comm comm) {
    MPI_Bcast(in, 8, rank == 1 ? MPI_FLOAT : MPI_INT, 1, comm);  // dtype_mismatch 1
}

static void the_same_bytes_in_wider_elements(MPI_Comm comm) {
    MPI_Gather(in, rank == 3 ? 2 : 4, rank == 3 ? MPI_LONG : MPI_INT, out, 4, MPI_INT, 0, comm);  // dtype_mismatch 3
}

static void a_record_with_its_fields_swapped(MPI_Comm comm) {
    const MPI_Datatype type = rank == 2 ? record(MPI_FLOAT, MPI_INT, 4) : record(MPI_INT, MPI_FLOAT, 4);
    MPI_Allgather(in, 1, type, out, 1, type, comm);  // dtype_mismatch 2
}

static void one_pair_of_an_alltoallw(MPI_Comm comm) {
    const MPI_Datatype sent[ranks] = {MPI_INT, MPI_INT, MPI_INT, rank == 1 ? MPI_FLOAT : MPI_INT};
    const MPI_Datatype expected[ranks] = {MPI_INT, MPI_INT, MPI_INT, MPI_INT};
    const int places[ranks] = {0, 4, 8, 12};
    MPI_Alltoallw(in, ones, places, sent, out, ones, places, expected, comm);  // dtype_mismatch 1 3
}

static void unsigned_in_a_nonblocking_call(MPI_Comm comm) {
    MPI_Request request;
    MPI_Iscan(in, out, 2, rank == 0 ? MPI_UNSIGNED : MPI_INT, MPI_SUM, comm, &request);  // dtype_mismatch 0
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void another_operation_late_in_a_loop(MPI_Comm comm) {
    for (int round = 0; round < 40; ++round) {
        const MPI_Op op = rank == 3 && round == 33 ? MPI_MIN : MPI_MAX;
        MPI_Reduce(in, out, 2, MPI_INT, op, 0, comm);  // reduce_op_mismatch 3
    }
}

static void world_ranks_on_a_reversed_communicator(MPI_Comm comm) {
    const MPI_Comm reversed = split(comm, 0, -rank);
    MPI_Allreduce(in, out, 1, MPI_INT, rank == 0 ? MPI_BOR : MPI_LOR, reversed);  // reduce_op_mismatch 0
}

static void one_rank_reduces_in_place(MPI_Comm comm) {
    MPI_Allreduce(rank == 0 ? MPI_IN_PLACE : in, out, 3, MPI_INT, MPI_SUM, comm);  // in_place_mismatch 0
}

static void an_empty_broadcast_from_two_roots(MPI_Comm comm) {
    MPI_Bcast(in, 0, MPI_INT, rank == 2 ? 2 : 0, comm);  // root_mismatch 2
}

static void a_block_shorter_than_the_root_expects(MPI_Comm comm) {
    const int counts[ranks] = {2, 2, 2, 2}, places[ranks] = {0, 2, 4, 6};
    MPI_Gatherv(in, rank == 2 ? 1 : 2, MPI_INT, out, counts, places, MPI_INT, 0, comm);  // count_mismatch 0 2
}

static void receive_blocks_that_overlap(MPI_Comm comm) {
    const int counts[ranks] = {2, 2, 2, 2};
    MPI_Gatherv(in, 2, MPI_INT, out, counts, steps, MPI_INT, 1, comm);  // buffer_overlap 1
}

static void receive_columns_that_coincide(MPI_Comm comm) {
    const int counts[ranks] = {1, 1, 1, 1}, places[ranks] = {0, 1, 1, 2};
    MPI_Gatherv(in, 2, MPI_INT, out, counts, places, every_other(2, MPI_INT), 3, comm);  // buffer_overlap 3
}

static void two_results_in_one_buffer(MPI_Comm comm) {
    MPI_Request requests[2];
    MPI_Iallreduce(in, out, 4, MPI_INT, MPI_MAX, comm, &requests[0]);
    MPI_Iallreduce(in, out + (rank == 1 ? 3 : 4), 4, MPI_INT, MPI_MIN, comm, &requests[1]);  // buffer_overlap 1
    MPI_Status statuses[2];
    MPI_Waitall(2, requests, statuses);
}

static void a_request_that_is_overwritten(MPI_Comm comm) {
    MPI_Request request;
    MPI_Ibarrier(comm, &request);  // request_leak 2
    if (rank != 2) MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Ibcast(in, 1, MPI_INT, 0, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void a_refused_sum_of_vectors(MPI_Comm comm) {
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Scan(in, out, 1, every_other(3, MPI_INT), MPI_SUM, comm);  // op_on_derived_type 0 1 2 3
}

static void a_refused_root(MPI_Comm comm) {
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Bcast(in, 1, MPI_INT, ranks, comm);  // invalid_argument 0 1 2 3
}

static void a_refused_count_that_wrapped(MPI_Comm comm) {
    const long elements = 3L << 30;
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Bcast(in, (int)elements, MPI_CHAR, 0, comm);  // count_overflow 0 1 2 3
}

static void a_transposed_shape(MPI_Comm comm) {
    lockstep_buffer(in, "field", 2, rank == 1 ? (int64_t[]){6, 4} : (int64_t[]){4, 6}, NULL);
    MPI_Bcast(in, 24, MPI_INT, 0, comm);  // shape_mismatch 1
}

static void a_transposed_layout(MPI_Comm comm) {
    lockstep_buffer(in, "field", 2, (int64_t[]){4, 6}, rank == 3 ? (int64_t[]){1, 4} : NULL);
    MPI_Allreduce(MPI_IN_PLACE, in, 24, MPI_INT, MPI_SUM, comm);  // layout_mismatch 3
}

static void sum_losses(MPI_Comm comm) { MPI_Allreduce(in, out, 1, MPI_INT, MPI_SUM, comm); }

static void sum_samples(MPI_Comm comm) { MPI_Allreduce(in + 1, out + 1, 1, MPI_INT, MPI_SUM, comm); }

static void two_sums_swapped_in_a_loop(MPI_Comm comm) {
    for (int round = 0; round < 6; ++round) {
        if (rank == 0 && round == 4) sum_samples(comm);  // site_mismatch 0 elsewhere
        sum_losses(comm);
        if (rank != 0 || round != 4) sum_samples(comm);
    }
}

typedef struct {
    MPI_Comm comm;
    sem_t turn;
    sem_t* next;
} Worker;

static void* sum_in_turn(void* argument) {
    Worker* const worker = argument;
    sem_wait(&worker->turn);
    int value = 1;
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, worker->comm);
    sem_post(worker->next);
    return NULL;
}

static void threads_take_turns_in_another_order(MPI_Comm comm) {
    Worker workers[2] = {{.comm = comm, .next = &workers[1].turn}, {.comm = comm, .next = &workers[0].turn}};
    pthread_t threads[2];
    for (int index = 0; index < 2; ++index) sem_init(&workers[index].turn, 0, 0);
    for (int index = 0; index < 2; ++index) pthread_create(&threads[index], NULL, sum_in_turn, &workers[index]);
    sem_post(&workers[rank == 3].turn);  // thread_race 3 elsewhere
    for (int index = 0; index < 2; ++index) pthread_join(threads[index], NULL);
}

static void bytes_against_integers(MPI_Comm comm) {
    MPI_Bcast(in, rank == 2 ? 16 : 4, rank == 2 ? MPI_BYTE : MPI_INT, 0, comm);  // dtype_mismatch 2
}

static void a_persistent_call_set_up_differently(MPI_Comm comm) {
    MPI_Request request;
    const MPI_Op op = rank == 1 ? MPI_PROD : MPI_SUM;
    MPI_Allreduce_init(in, out, 2, MPI_INT, op, comm, MPI_INFO_NULL, &request);  // reduce_op_mismatch 1
    for (int round = 0; round < 3; ++round) {
        MPI_Start(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

static void a_copy_per_step(MPI_Comm comm) {
    MPI_Comm copy;
    for (int step = 0; step < 120; ++step) MPI_Comm_dup(comm, &copy);  // comm_leak 0 1 2 3
}

static void roots_that_get_away_with_a_cycle(MPI_Comm comm) {
    const MPI_Comm first = split(comm, rank / 2, 0), second = split(comm, rank / 2, 0);
    if (rank == 0) MPI_Bcast(in, 1, MPI_INT, 0, second);  // possible_deadlock 0 1 elsewhere alone
    MPI_Bcast(in, 1, MPI_INT, 0, first);
    if (rank != 0) MPI_Bcast(in, 1, MPI_INT, 0, second);
}

static void the_root_edits_what_it_scatters(MPI_Comm comm) {
    MPI_Request request;
    MPI_Iscatter(in, 2, MPI_INT, out, 2, MPI_INT, 3, comm, &request);  // buffer_modified 3 hash
    if (rank == 3) in[7] = 0;
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void a_nan_spreads(MPI_Comm comm) {
    float loss = 1;
    for (int step = 0; step < 9; ++step) {
        if (rank == 2 && step == 5) loss = NAN;
        MPI_Allreduce(MPI_IN_PLACE, &loss, 1, MPI_FLOAT, MPI_SUM, comm);  // non_finite 2 hash
    }
}

static void add_own_rank(void* input, void* sum, int* count, MPI_Datatype* type) {
    (void)count, (void)type;
    *(int*)sum += *(int*)input + (rank == 1);
}

static void an_operation_that_depends_on_the_rank(MPI_Comm comm) {
    MPI_Op op;
    MPI_Op_create(add_own_rank, 1, &op);
    const MPI_Comm pair = split(comm, rank / 2, 0);
    MPI_Allreduce(in, out, 1, MPI_INT, op, pair);  // payload_mismatch 0 1 hash
}

int main(int argc, char** argv) {
    const Case cases[] = {
        CASE(the_root_alone_uses_float),
        CASE(the_same_bytes_in_wider_elements),
        CASE(a_record_with_its_fields_swapped),
        CASE(one_pair_of_an_alltoallw),
        CASE(unsigned_in_a_nonblocking_call),
        CASE(another_operation_late_in_a_loop),
        CASE(world_ranks_on_a_reversed_communicator),
        CASE(one_rank_reduces_in_place),
        CASE(an_empty_broadcast_from_two_roots),
        CASE(a_block_shorter_than_the_root_expects),
        CASE(receive_blocks_that_overlap),
        CASE(receive_columns_that_coincide),
        CASE(two_results_in_one_buffer),
        CASE(a_request_that_is_overwritten),
        CASE(a_refused_sum_of_vectors),
        CASE(a_refused_root),
        CASE(a_refused_count_that_wrapped),
        CASE(a_transposed_shape),
        CASE(a_transposed_layout),
        CASE(two_sums_swapped_in_a_loop),
        CASE(threads_take_turns_in_another_order),
        CASE(bytes_against_integers),
        CASE(a_persistent_call_set_up_differently),
        CASE(a_copy_per_step),
        CASE(roots_that_get_away_with_a_cycle),
        CASE(the_root_edits_what_it_scatters),
        CASE(a_nan_spreads),
        CASE(an_operation_that_depends_on_the_rank),
    };
    return run_cases(cases, sizeof cases / sizeof *cases, argc, argv);
}
