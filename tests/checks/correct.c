// Legal programs that look wrong. None may get an error or a warning.
#include <math.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

#include "cases.h"

static const int ones[ranks] = {1, 1, 1, 1};
static const int steps[ranks] = {0, 1, 2, 3};

static void one_signature_in_four_spellings(MPI_Comm comm) {
    const MPI_Datatype types[ranks] = {MPI_INT, contiguous(6, MPI_INT), every_other(3, MPI_INT), MPI_2INT};
    const int counts[ranks] = {6, 1, 2, 3};
    MPI_Bcast(in, counts[rank], types[rank], 2, comm);
    MPI_Gather(in, counts[rank], types[rank], out, 2, contiguous(3, MPI_INT), 1, comm);
}

static void records_cut_at_other_places(MPI_Comm comm) {
    const MPI_Datatype pair = record(MPI_INT, MPI_DOUBLE, rank % 2 ? 8 : 16);
    MPI_Bcast(in, rank < 2 ? 2 : 1, rank < 2 ? pair : record(pair, pair, 64), 0, comm);
}

static void nothing_of_any_type(MPI_Comm comm) {
    MPI_Bcast(NULL, 0, rank ? MPI_DOUBLE : MPI_CHAR, 1, comm);
    MPI_Allreduce(in, out, 0, MPI_INT, MPI_SUM, comm);
    MPI_Alltoall(in, 0, MPI_INT, out, 0, MPI_FLOAT, comm);
}

static void packed_against_typed(MPI_Comm comm) {
    int bytes = 0;
    MPI_Pack(in, 5, MPI_INT, out, sizeof out, &bytes, comm);
    MPI_Bcast(out, rank == 0 ? bytes : 5, rank == 0 ? MPI_PACKED : MPI_INT, 0, comm);
}

static void absolute_addresses(MPI_Comm comm) {
    MPI_Aint address = 0;
    MPI_Get_address(in, &address);
    MPI_Datatype absolute;
    MPI_Type_create_hindexed(1, (int[]){4}, &address, MPI_INT, &absolute);
    MPI_Bcast(MPI_BOTTOM, 1, committed(absolute), 3, comm);
}

static void columns_that_interleave(MPI_Comm comm) {
    MPI_Datatype column, narrow;
    MPI_Type_vector(3, 1, ranks, MPI_INT, &column);
    MPI_Type_create_resized(column, 0, sizeof(int), &narrow);
    MPI_Type_commit(&narrow);
    MPI_Gatherv(in, 3, MPI_INT, out, ones, steps, narrow, 0, comm);
    MPI_Alltoall(in, 1, narrow, out, 3, MPI_INT, comm);
}

static void send_and_receive_interleave_in_one_array(MPI_Comm comm) {
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    MPI_Alltoall(in, 1, spaced, in + 1, 1, spaced, comm);
}

static void one_array_with_displacements_apart(MPI_Comm comm) {
    MPI_Alltoallv(in, ones, (int[]){0, 2, 4, 6}, MPI_INT, in + 1, ones, (int[]){0, 2, 4, 6}, MPI_INT, comm);
}

static void displacements_backwards_and_repeated(MPI_Comm comm) {
    MPI_Allgatherv(in, 1, MPI_INT, out + 8, ones, (int[]){0, -1, -2, -3}, MPI_INT, comm);
    MPI_Allgatherv(in, rank % 2, MPI_INT, out, (int[]){0, 1, 0, 1}, (int[]){0, 0, 1, 1}, MPI_INT, comm);
    MPI_Alltoallv(in, ones, (int[]){0, 0, 0, 0}, MPI_INT, out, ones, steps, MPI_INT, comm);
}

static void garbage_where_it_is_ignored(MPI_Comm comm) {
    void* const wild = (void*)(uintptr_t)8;
    if (rank == 2) {
        MPI_Scatterv(in, ones, steps, MPI_INT, MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, 2, comm);
        MPI_Gatherv(MPI_IN_PLACE, 99, MPI_DOUBLE, out, ones, steps, MPI_INT, 2, comm);
        MPI_Reduce(MPI_IN_PLACE, out, 2, MPI_INT, MPI_MIN, 2, comm);
    } else {
        MPI_Scatterv(wild, wild, wild, MPI_DATATYPE_NULL, out, 1, MPI_INT, 2, comm);
        MPI_Gatherv(in, 1, MPI_INT, wild, wild, wild, MPI_DATATYPE_NULL, 2, comm);
        MPI_Reduce(in, in, 2, MPI_INT, MPI_MIN, 2, comm);
    }
    MPI_Allgather(MPI_IN_PLACE, rank, MPI_DATATYPE_NULL, out, 2, MPI_INT, comm);
    MPI_Alltoallv(MPI_IN_PLACE, NULL, NULL, MPI_DATATYPE_NULL, out, ones, steps, MPI_INT, comm);
}

static void scans_and_scattered_sums(MPI_Comm comm) {
    MPI_Scan(rank % 2 ? MPI_IN_PLACE : in, out, 3, MPI_INT, MPI_SUM, comm);
    MPI_Exscan(in, out, 3, MPI_INT, MPI_SUM, comm);
    MPI_Reduce_scatter(in, out, (int[]){0, 5, 0, 2}, MPI_INT, MPI_SUM, comm);
    MPI_Reduce_scatter_block(MPI_IN_PLACE, out, 2, MPI_INT, MPI_MAX, comm);
}

static void a_type_for_every_pair(MPI_Comm comm) {
    MPI_Datatype sent[ranks], received[ranks];
    int sent_counts[ranks], received_counts[ranks], places[ranks];
    for (int peer = 0; peer < ranks; ++peer) {
        sent[peer] = rank < peer ? MPI_FLOAT : MPI_SHORT;
        sent_counts[peer] = 2 * ((rank + peer) % 3);
        received[peer] = contiguous(2, peer < rank ? MPI_FLOAT : MPI_SHORT);
        received_counts[peer] = (rank + peer) % 3;
        places[peer] = 32 * peer;
    }
    MPI_Alltoallw(in, sent_counts, places, sent, out, received_counts, places, received, comm);
}

static void padding_that_differs(MPI_Comm comm) {
    struct {
        double value;
        int owner;
    } mine, best;
    memset(&mine, rank, sizeof mine);
    memset(&best, rank, sizeof best);
    mine.value = rank % 2;
    mine.owner = rank;
    MPI_Allreduce(&mine, &best, 1, MPI_DOUBLE_INT, MPI_MAXLOC, comm);
    long double wide[2];
    memset(wide, rank, sizeof wide);
    wide[0] = 1.5L;
    MPI_Allreduce(wide, wide + 1, 1, MPI_LONG_DOUBLE, MPI_SUM, comm);
}

static void infinity_as_an_identity(MPI_Comm comm) {
    double value = rank == 1 ? INFINITY : rank;
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_MIN, comm);
    value = rank == 0 ? 1 : NAN;
    MPI_Bcast(&value, 1, MPI_DOUBLE, 0, comm);
}

static void sums_that_round(MPI_Comm comm) {
    float values[64];
    for (int index = 0; index < 64; ++index) values[index] = (rank % 2 ? 1e8F : 0.1F) * (float)(index - rank);
    MPI_Allreduce(MPI_IN_PLACE, values, 64, MPI_FLOAT, MPI_SUM, comm);
}

static void each_branch_has_its_own_calls(MPI_Comm comm) {
    for (int round = 0; round < 8; ++round) {
        if (rank == round % ranks) {
            MPI_Bcast(in, 1, MPI_INT, rank, comm);
            MPI_Allreduce(in, out, 1, MPI_INT, MPI_SUM, comm);
        } else {
            MPI_Bcast(out, 1, MPI_INT, round % ranks, comm);
            MPI_Allreduce(out, in, 1, MPI_INT, MPI_SUM, comm);
        }
    }
}

static void a_peeled_first_round(MPI_Comm comm) {
    if (rank == 3) MPI_Allreduce(out, in, 1, MPI_INT, MPI_MAX, comm);
    for (int round = rank == 3; round < 5; ++round) MPI_Allreduce(in, out, 1, MPI_INT, MPI_MAX, comm);
}

static void nonblocking_calls_in_any_order_across_communicators(MPI_Comm comm) {
    MPI_Comm comms[2] = {comm};
    MPI_Comm_dup(comm, &comms[1]);
    MPI_Request requests[2];
    for (int turn = 0; turn < 2; ++turn) {
        const int which = (turn + rank) % 2;
        MPI_Iallreduce(in, out + 8 * which, 1 + which, MPI_INT, MPI_SUM, comms[which], &requests[turn]);
    }
    MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
}

static void waits_before_and_after_a_blocking_call(MPI_Comm comm) {
    MPI_Request request;
    MPI_Ibcast(in, 4, MPI_INT, 0, comm, &request);
    if (rank % 2) MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Barrier(comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void every_way_to_complete(MPI_Comm comm) {
    MPI_Request requests[6];
    MPI_Ibarrier(MPI_COMM_SELF, &requests[0]);
    MPI_Ibarrier(MPI_COMM_SELF, &requests[1]);
    MPI_Ibcast(in, 0, MPI_INT, 0, comm, &requests[2]);
    MPI_Iallgather(in, 1, MPI_INT, out, 1, MPI_INT, comm, &requests[3]);
    MPI_Irecv(out + 8, 1, MPI_INT, rank ^ 1, 0, comm, &requests[4]);
    MPI_Isend(in, 1, MPI_INT, rank ^ 1, 0, comm, &requests[5]);
    MPI_Request moved[6];
    memcpy(moved, requests, sizeof moved);
    MPI_Status statuses[6];
    int found = 0, flag = 0, indices[6];
    while (found != MPI_UNDEFINED) {
        if (rank == 0) MPI_Waitany(6, moved, &found, statuses);
        if (rank == 1) MPI_Waitsome(6, moved, &found, indices, statuses);
        if (rank == 2) MPI_Testsome(6, moved, &found, indices, statuses);
        if (rank == 3) MPI_Testall(6, moved, &flag, statuses);
        if (flag) break;
    }
}

static void a_buffer_is_free_once_its_status_says_so(MPI_Comm comm) {
    MPI_Request request;
    MPI_Iallreduce(in, out, 4, MPI_INT, MPI_SUM, comm, &request);
    for (int done = 0; !done;) MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE);
    in[0] = -1;
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void handles_freed_while_in_flight(MPI_Comm comm) {
    MPI_Datatype type = every_other(4, MPI_INT);
    MPI_Request requests[2];
    MPI_Ibcast(in, 1, type, 1, comm, &requests[0]);
    MPI_Ibcast(in + 1, 1, type, 2, comm, &requests[1]);
    MPI_Type_free(&type);
    type = contiguous(3, MPI_DOUBLE);
    MPI_Status statuses[2];
    MPI_Waitall(2, requests, statuses);
    MPI_Bcast(out, rank ? 3 : 1, rank ? MPI_DOUBLE : type, 0, comm);
}

static void consensus_by_ibarrier(MPI_Comm comm) {
    MPI_Request send, barrier = MPI_REQUEST_NULL;
    MPI_Issend(in, 1, MPI_INT, rank == 0, 3, comm, &send);
    for (int sent = 0, done = 0, arrived = 0; !done;) {
        MPI_Iprobe(MPI_ANY_SOURCE, 3, comm, &arrived, MPI_STATUS_IGNORE);
        if (arrived) MPI_Recv(out, 1, MPI_INT, MPI_ANY_SOURCE, 3, comm, MPI_STATUS_IGNORE);
        MPI_Test(sent ? &barrier : &send, sent ? &done : &sent, MPI_STATUS_IGNORE);
        if (sent && !done && barrier == MPI_REQUEST_NULL) MPI_Ibarrier(comm, &barrier);
    }
}

static void groups_of_different_sizes_and_orders(MPI_Comm comm) {
    const MPI_Comm part = split(comm, rank == 1 ? MPI_UNDEFINED : rank / 3, -rank);
    if (part == MPI_COMM_NULL) return;
    for (int round = 0; round <= rank / 3; ++round) MPI_Bcast(in, 1 + rank / 3, MPI_INT, 0, part);
    for (int round = 0; round < rank; ++round) MPI_Allreduce(in, out, rank, MPI_INT, MPI_SUM, MPI_COMM_SELF);
}

static void a_chain_of_overlapping_pairs(MPI_Comm comm) {
    MPI_Group all, pair;
    MPI_Comm_group(comm, &all);
    for (int first = 0; first < ranks; ++first) {
        if (rank != first && rank != (first + 1) % ranks) continue;
        MPI_Comm two;
        MPI_Group_incl(all, 2, (int[]){first, (first + 1) % ranks}, &pair);
        MPI_Comm_create_group(comm, pair, 0, &two);
        MPI_Allreduce(in, out, 1 + first, MPI_INT, MPI_SUM, two);
        MPI_Comm_free(&two);
    }
}

static void disjoint_groups_in_one_create(MPI_Comm comm) {
    MPI_Group all, half;
    MPI_Comm_group(comm, &all);
    MPI_Group_incl(all, 2, (int[]){rank % 2 + 2, rank % 2}, &half);
    MPI_Comm made;
    MPI_Comm_create(comm, half, &made);
    MPI_Comm_set_name(made, rank < 2 ? "mine" : "yours");
    MPI_Allgather(in, 1 + rank % 2, MPI_INT, out, 1 + rank % 2, MPI_INT, made);
}

static void many_short_lived_communicators(MPI_Comm comm) {
    for (int round = 0; round < 110; ++round) {
        MPI_Comm part = split(comm, rank <= round % ranks, 0);
        MPI_Bcast(in, 1 + (rank <= round % ranks), MPI_INT, 0, part);
        MPI_Comm_free(&part);
    }
}

static void a_copy_made_in_the_background(MPI_Comm comm) {
    MPI_Comm copy;
    MPI_Request request;
    MPI_Comm_idup(comm, &copy, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Barrier(copy);
    MPI_Comm_free(&copy);
}

static void an_intercommunicator(MPI_Comm comm) {
    const MPI_Comm between = one_against_three(comm);
    const int root = rank == 0 ? 1 : rank == 2 ? MPI_ROOT : MPI_PROC_NULL;
    MPI_Bcast(in, root == MPI_PROC_NULL ? 0 : 4, MPI_INT, root, between);
    MPI_Reduce(in, out, 2, MPI_INT, MPI_SUM, root, between);
    MPI_Gather(in, 2, MPI_INT, out, 2, MPI_INT, rank == 0 ? MPI_ROOT : 0, between);
    MPI_Allgather(in, rank ? 2 : 5, MPI_INT, out, rank ? 5 : 2, MPI_INT, between);
    MPI_Allreduce(in, out, 3, MPI_INT, MPI_SUM, between);
    MPI_Reduce_scatter_block(in, out, rank ? 1 : 3, MPI_INT, MPI_SUM, between);
    MPI_Comm merged;
    MPI_Intercomm_merge(between, rank == 0, &merged);
    MPI_Bcast(in, 1, MPI_INT, 3, merged);
}

static void halos_of_two_widths(MPI_Comm comm) {
    MPI_Neighbor_alltoallv(in, (int[]){1, 3}, (int[]){0, 8}, MPI_INT, out, (int[]){3, 1}, (int[]){0, 8}, MPI_INT,
                           ring(comm, 0));
    MPI_Comm grid, row;
    MPI_Cart_create(comm, 2, (int[]){2, 1}, (int[]){1, 1}, 1, &grid);
    if (grid == MPI_COMM_NULL) return;
    MPI_Neighbor_alltoall(in, 1, MPI_INT, out, 1, MPI_INT, grid);
    MPI_Cart_sub(grid, (int[]){0, 1}, &row);
    MPI_Barrier(row);
}

static void a_star_with_a_bystander(MPI_Comm comm) {
    MPI_Comm star;
    MPI_Dist_graph_create_adjacent(comm, rank == 1 || rank == 2, (int[]){0}, ones, rank == 0 ? 2 : 0, (int[]){2, 1},
                                   ones, MPI_INFO_NULL, 0, &star);
    MPI_Neighbor_allgather(in, rank == 0 ? 3 : 7, MPI_INT, out, rank == 1 || rank == 2 ? 3 : 9, MPI_INT, star);
}

static void an_edge_to_oneself(MPI_Comm comm) {
    const int next = (rank + 1) % ranks, previous = (rank + 3) % ranks;
    MPI_Comm graph;
    MPI_Dist_graph_create_adjacent(comm, 2, (int[]){previous, rank}, ones, 2, (int[]){rank, next}, ones, MPI_INFO_NULL,
                                   0, &graph);
    MPI_Neighbor_alltoallv(in, (int[]){1, 2 + rank}, (int[]){0, 8}, MPI_INT, out, (int[]){2 + previous, 1},
                           (int[]){0, 8}, MPI_INT, graph);
}

static void persistent_calls_started_in_any_order(MPI_Comm comm) {
    MPI_Request requests[2];
    MPI_Allreduce_init(in, out, 2, MPI_INT, MPI_SUM, comm, MPI_INFO_NULL, &requests[0]);
    MPI_Bcast_init(out + 8, 3, MPI_INT, 1, comm, MPI_INFO_NULL, &requests[1]);
    MPI_Status statuses[2];
    for (int round = 0; round < 3; ++round) {
        in[0] = round;
        MPI_Start(&requests[rank % 2]);
        MPI_Start(&requests[1 - rank % 2]);
        MPI_Waitall(2, requests, statuses);
        MPI_Allreduce(in, out, 2, MPI_INT, MPI_MAX, comm);
    }
    MPI_Request_free(&requests[0]);
}

static void wide_counts_meet_narrow_ones(MPI_Comm comm) {
    if (rank % 2) MPI_Allreduce_c(in, out, 5, MPI_INT, MPI_SUM, comm);
    if (rank % 2 == 0) MPI_Allreduce(in, out, 5, MPI_INT, MPI_SUM, comm);
}

static int slowly;

static void a_slow_rank_holds_up_a_chain(MPI_Comm comm) {
    if (rank == 0 && slowly) sleep(4);
    if (rank == 0) MPI_Ssend(in, 1, MPI_INT, 1, 0, comm);
    if (rank == 1) MPI_Recv(out, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE);
    if (rank == 1) MPI_Send(in, 1, MPI_INT, 2, 0, comm);
    if (rank == 2) MPI_Recv(out, 1, MPI_INT, 1, 0, comm, MPI_STATUS_IGNORE);
    MPI_Barrier(comm);
}

static void* send_late(void* comm) {
    const double start = MPI_Wtime();
    if (slowly) sleep(2);
    while (slowly && MPI_Wtime() < start + 4) continue;
    MPI_Send(in, 1, MPI_INT, 1, 0, *(MPI_Comm*)comm);
    return NULL;
}

static void a_slow_thread_has_yet_to_call(MPI_Comm comm) {
    pthread_t sender;
    if (rank == 0) pthread_create(&sender, NULL, send_late, &comm);
    if (rank == 1) MPI_Recv(out, 1, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
    MPI_Barrier(comm);
    if (rank == 0) pthread_join(sender, NULL);
}

// Requests that are complete at once may all have one handle.
static void copied_requests_completed_backwards(MPI_Comm comm) {
    (void)comm;
    MPI_Request started, requests[2];
    for (int index = 0; index < 2; ++index) {
        MPI_Iallreduce(in + index, out + index, 1, MPI_INT, MPI_SUM, MPI_COMM_SELF, &started);
        requests[index] = started;
    }
    MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    in[1] = 99;
    MPI_Bcast(out + 1, 1, MPI_INT, 0, MPI_COMM_SELF);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
}

static void long_doubles_with_garbage_in_their_padding(MPI_Comm comm) {
    struct {
        long double value;
        int rank;
    } own, best;
    memset(&own, 0x11 * rank, sizeof own);
    memset(&best, 0x22 * rank, sizeof best);
    own.value = rank, own.rank = rank;
    MPI_Allreduce(&own.value, &best.value, 1, MPI_LONG_DOUBLE, MPI_SUM, comm);
    MPI_Allreduce(&own, &best, 1, MPI_LONG_DOUBLE_INT, MPI_MAXLOC, comm);
    MPI_Bcast(&own, 1, record(MPI_LONG_DOUBLE, MPI_INT, sizeof(long double)), 0, comm);
}

static void files_and_windows(MPI_Comm comm) {
    MPI_File file;
    MPI_File_open(comm, "scratch", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
    MPI_File_set_view(file, 64 * rank, MPI_INT, rank % 2 ? MPI_INT : every_other(2, MPI_INT), "native", MPI_INFO_NULL);
    MPI_File_write_all(file, in, 2 * rank, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    MPI_Win window;
    int* base = NULL;
    MPI_Win_allocate(8 * rank, 1 + rank, MPI_INFO_NULL, comm, &base, &window);
    MPI_Win_fence(rank ? 0 : MPI_MODE_NOSTORE, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
}

static void* sum_in_a_thread(void* comm) {
    for (int round = 0, value = 0; round < 20; ++round) {
        MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, *(MPI_Comm*)comm);
    }
    return NULL;
}

static void threads_with_a_communicator_each(MPI_Comm comm) {
    MPI_Comm comms[2];
    pthread_t threads[2];
    for (int index = 0; index < 2; ++index) MPI_Comm_dup(comm, &comms[index]);
    for (int index = 0; index < 2; ++index) {
        pthread_create(&threads[index], NULL, sum_in_a_thread, &comms[(index + rank) % 2]);
    }
    for (int index = 0; index < 2; ++index) pthread_join(threads[index], NULL);
}

static void one_rank_hands_its_calls_to_a_thread(MPI_Comm comm) {
    MPI_Barrier(comm);
    pthread_t thread;
    if (rank == 1) {
        pthread_create(&thread, NULL, sum_in_a_thread, &comm);
        pthread_join(thread, NULL);
    } else {
        sum_in_a_thread(&comm);
    }
    MPI_Barrier(comm);
}

static void a_child_process_exits(MPI_Comm comm) {
    if (rank == 2 && system("exit 3") == 0) abort();
    MPI_Barrier(comm);
}

static int clean_up(MPI_Comm self, int key, void* comm, void* state) {
    (void)self, (void)key, (void)state;
    return MPI_Barrier(*(MPI_Comm*)comm);
}

static void a_library_cleans_up_inside_finalize(MPI_Comm comm) {
    static MPI_Comm kept;
    kept = comm;
    int key = 0;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, clean_up, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, &kept);
}

int main(int argc, char** argv) {
    const Case cases[] = {
        CASE(one_signature_in_four_spellings),
        CASE(records_cut_at_other_places),
        CASE(nothing_of_any_type),
        CASE(packed_against_typed),
        CASE(absolute_addresses),
        CASE(columns_that_interleave),
        CASE(send_and_receive_interleave_in_one_array),
        CASE(one_array_with_displacements_apart),
        CASE(displacements_backwards_and_repeated),
        CASE(garbage_where_it_is_ignored),
        CASE(scans_and_scattered_sums),
        CASE(a_type_for_every_pair),
        CASE(padding_that_differs),
        CASE(infinity_as_an_identity),
        CASE(sums_that_round),
        CASE(each_branch_has_its_own_calls),
        CASE(a_peeled_first_round),
        CASE(nonblocking_calls_in_any_order_across_communicators),
        CASE(waits_before_and_after_a_blocking_call),
        CASE(every_way_to_complete),
        CASE(a_buffer_is_free_once_its_status_says_so),
        CASE(handles_freed_while_in_flight),
        CASE(consensus_by_ibarrier),
        CASE(groups_of_different_sizes_and_orders),
        CASE(a_chain_of_overlapping_pairs),
        CASE(disjoint_groups_in_one_create),
        CASE(many_short_lived_communicators),
        CASE(a_copy_made_in_the_background),
        CASE(an_intercommunicator),
        CASE(halos_of_two_widths),
        CASE(a_star_with_a_bystander),
        CASE(an_edge_to_oneself),
        CASE(persistent_calls_started_in_any_order),
        CASE(wide_counts_meet_narrow_ones),
        CASE(a_slow_rank_holds_up_a_chain),
        CASE(a_slow_thread_has_yet_to_call),
        CASE(copied_requests_completed_backwards),
        CASE(long_doubles_with_garbage_in_their_padding),
        CASE(files_and_windows),
        CASE(threads_with_a_communicator_each),
        CASE(one_rank_hands_its_calls_to_a_thread),
        CASE(a_child_process_exits),
        CASE(a_library_cleans_up_inside_finalize),
    };
    slowly = argc > 1 && is_named("slowly", argc, argv);
    return run_cases(cases, sizeof cases / sizeof *cases, argc, argv);
}
