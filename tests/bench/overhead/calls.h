// The calls that time_calls.c times. Each goes through its MPI_ name if `hooked`, and else straight into the library.
#pragma once

#include <mpi.h>
#include <stdint.h>

// clang-format off
#define EACH_FUNCTION(DO) \
    DO(Allgatherv) DO(Allreduce) DO(Alltoallv) DO(Alltoallw) DO(Bcast) DO(Iallgatherv) DO(Iallreduce) DO(Irecv) \
    DO(Isend) DO(Sendrecv) DO(Testany) DO(Testsome) DO(Wait) DO(Waitall) DO(Waitany) DO(Waitsome) \
    DO(Group_size) DO(Group_translate_ranks)
// clang-format on
#define DECLARE(name) static __typeof__(MPI_##name)* own_##name;
EACH_FUNCTION(DECLARE)
#define CALL(name, ...) (hooked ? MPI_##name : own_##name)(__VA_ARGS__)

enum { large_count = (1 << 20) / sizeof(double) };
static int rank;
static int peer;
static double input[large_count];
static double output[large_count];

static void small(int hooked) { CALL(Allreduce, input, output, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD); }

static void moving(int hooked) {
    static unsigned step;
    ++step;
    CALL(Allreduce, input + step % 4000, output + step % 3997, 1 + step % 16, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

static void iallreduce(int hooked) {
    MPI_Request request;
    CALL(Iallreduce, input, output, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &request);
    CALL(Wait, &request, MPI_STATUS_IGNORE);
}

static void allgatherv_of(int hooked, int first, int second, int gap) {
    const int counts[] = {first, second};
    const int places[] = {0, first + gap};
    CALL(Allgatherv, input, counts[rank], MPI_DOUBLE, output, counts, places, MPI_DOUBLE, MPI_COMM_WORLD);
}

static void allgatherv(int hooked) { allgatherv_of(hooked, 1, 2, 0); }

static void counts_in_turn(int hooked) {
    static unsigned step;
    allgatherv_of(hooked, 1 + ++step % 4, 2, 0);
}

static void new_vectors(int hooked) {
    static unsigned step;
    allgatherv_of(hooked, 1, 2, (int)(++step % (large_count - 3)));
}

static void iallgatherv(int hooked) {
    const int counts[] = {1, 2};
    const int places[] = {0, 1};
    MPI_Request request;
    CALL(Iallgatherv, input, counts[rank], MPI_DOUBLE, output, counts, places, MPI_DOUBLE, MPI_COMM_WORLD, &request);
    CALL(Wait, &request, MPI_STATUS_IGNORE);
}

// MPI knows that this communicator has two members, and Lockstep is told that it has this many.
enum { many_peers = 1024 };
static MPI_Comm wide_comm;
static struct {
    int counts[many_peers];
    int places[many_peers];
    MPI_Datatype types[many_peers];
} out, in;

static void wide_v(int hooked) {
    CALL(Alltoallv, input, out.counts, out.places, MPI_DOUBLE, output, in.counts, in.places, MPI_DOUBLE, wide_comm);
}

static void wide_w(int hooked) {
    CALL(Alltoallw, input, out.counts, out.places, out.types, output, in.counts, in.places, in.types, wide_comm);
}

static void large(int hooked) { CALL(Allreduce, input, output, large_count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD); }

// The empty statement keeps the call from becoming a jump.
#define FRAME(name, callee)                                  \
    __attribute__((noinline)) static void name(int hooked) { \
        callee(hooked);                                      \
        __asm__ volatile("");                                \
    }
FRAME(frame_1, small)
FRAME(frame_2, frame_1)
FRAME(frame_3, frame_2)
FRAME(frame_4, frame_3)
FRAME(frame_5, frame_4)
FRAME(frame_6, frame_5)
FRAME(frame_7, frame_6)
FRAME(frame_8, frame_7)
FRAME(frame_9, frame_8)
FRAME(frame_10, frame_9)

// Two lines take turns, as VecNorm and VecDot would, so the stacks differ only beyond the tenth frame.
static void deep(int hooked) {
    static int turn;
    if (++turn % 2 == 0) {
        frame_10(hooked);
        __asm__ volatile("# even");
    } else {
        frame_10(hooked);
        __asm__ volatile("# odd");
    }
}

// What the guard may cost.
static void extra(int with_extra) {
    uint64_t share = 0;
    uint64_t sum = 0;
    if (with_extra) own_Allreduce(&share, &sum, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    small(0);
}

// On one rank a broadcast moves nothing, so all that is added is reading the data.
static void checksum(int hooked) { CALL(Bcast, input, large_count, MPI_DOUBLE, 0, MPI_COMM_SELF); }

// MPICH's is the address 1, which GCC would take for an array without room.
static MPI_Status* volatile no_statuses = MPI_STATUSES_IGNORE;

static void exchange_of(int hooked, int count, int tag) {
    MPI_Request pair[2];
    CALL(Irecv, output, count, MPI_DOUBLE, peer, tag, MPI_COMM_WORLD, &pair[0]);
    CALL(Isend, input, count, MPI_DOUBLE, peer, tag, MPI_COMM_WORLD, &pair[1]);
    CALL(Waitall, 2, pair, no_statuses);
}

static void exchange(int hooked) { exchange_of(hooked, 1, 0); }

// Particle codes pass another count each time, and many programs use the step as the tag.
static void varying(int hooked) {
    static int step;
    ++step;
    exchange_of(hooked, 1 + step % 7, step % 30000);
}

static void sendrecv(int hooked) {
    CALL(Sendrecv, input, 1, MPI_DOUBLE, peer, 0, output, 1, MPI_DOUBLE, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

// The first request is complete at once, and the others never are.
enum { most_requests = 1000 };
static MPI_Request requests[most_requests];
static int request_count;
static int done;
static int indexes[most_requests];
static MPI_Status statuses[most_requests];

static void post_first(int hooked) { CALL(Irecv, output, 0, MPI_DOUBLE, MPI_PROC_NULL, 0, MPI_COMM_SELF, requests); }

static void waitany(int hooked) {
    post_first(hooked);
    CALL(Waitany, request_count, requests, indexes, statuses);
}

static void testany(int hooked) {
    post_first(hooked);
    CALL(Testany, request_count, requests, indexes, &done, statuses);
}

static void waitsome(int hooked) {
    post_first(hooked);
    CALL(Waitsome, request_count, requests, &done, indexes, statuses);
}

static void testsome(int hooked) {
    post_first(hooked);
    CALL(Testsome, request_count, requests, &done, indexes, statuses);
}
