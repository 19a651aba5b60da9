/* Faults whose fix a trace may or may not show, one for each word that the program takes as its argument. */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD

static int me, size, in[64], out[64];

static void sum(void) { MPI_Allreduce(in, out, 3, MPI_INT, MPI_SUM, WORLD); }

static void crashes(void) {
    if (me == 1) *(volatile int*)0 = 1;
    sum();
}

static void exits(void) {
    if (me == 1) exit(0);
    sum();
}

static void stalls(void) {
    while (me == 1) pause();
    sum();
}

/* The arguments agree, but one buffer does not hold its count. */
static void no_room(void) { MPI_Allreduce(in, me == 1 ? (int*)8 : out, 3, MPI_INT, MPI_SUM, WORLD); }

static void wrong_tag(void) {
    if (me == 0) MPI_Send(in, 1, MPI_INT, 1, 7, WORLD);
    if (me == 1) MPI_Recv(out, 1, MPI_INT, 0, 8, WORLD, MPI_STATUS_IGNORE);
    sum();
}

static void never_sent(void) {
    if (me == 1) MPI_Recv(out, 1, MPI_INT, 0, 8, WORLD, MPI_STATUS_IGNORE);
    sum();
}

static void stray_elsewhere(void) {
    MPI_Comm second;
    MPI_Comm_dup(WORLD, &second);
    if (me == 1) MPI_Barrier(second);
    sum();
}

static void stray_barrier(void) {
    if (me == 1) MPI_Barrier(WORLD);
    sum();
}

static void stray_at_the_end(void) {
    if (me == 1) MPI_Barrier(WORLD);
}

static void half_call(void) {
    if (me < size / 2) MPI_Bcast(in, 1, MPI_INT, 0, WORLD);
}

static void half_operation(void) { MPI_Allreduce(in, out, 3, MPI_INT, me < size / 2 ? MPI_SUM : MPI_MAX, WORLD); }

static void three_operations(void) {
    MPI_Allreduce(in, out, 3, MPI_INT, me == 0 ? MPI_MIN : me == 1 ? MPI_MAX : MPI_SUM, WORLD);
}

static void own_root(void) { MPI_Bcast(in, 1, MPI_INT, me, WORLD); }

/* The root names its amount twice, and is still one rank. */
static void half_gather(void) {
    const int count = me < size / 2 ? 2 : 1;
    MPI_Gather(in, count, MPI_INT, out, count, MPI_INT, 0, WORLD);
}

static void short_of_one_root(void) {
    const int expected[] = {2, 2, 2, 2}, places[] = {0, 8, 16, 24};
    MPI_Gatherv(in, me == 2 ? 1 : 2, MPI_INT, out, expected, places, MPI_INT, 0, WORLD);
}

/* Rank 0 disagrees with every other, and each pair is a tie by itself. */
static void short_of_all(void) {
    const int pairs[] = {2, 2, 2, 2}, fewer[] = {2, 1, 1, 1}, places[] = {0, 8, 16, 24};
    MPI_Alltoallv(in, me == 0 ? fewer : pairs, places, MPI_INT, out, pairs, places, MPI_INT, WORLD);
}

static void narrow_root(void) {
    const int count = me == 0 ? 3 : 2;
    MPI_Gather(in, count, MPI_INT, out, count, MPI_INT, 0, WORLD);
}

/* It gets by only because small broadcasts are buffered. */
static void crossed_broadcasts(void) {
    MPI_Comm both[] = {WORLD, WORLD};
    MPI_Comm_dup(WORLD, &both[1]);
    MPI_Bcast(in, 1, MPI_INT, 0, both[me == 0]);
    MPI_Bcast(in, 1, MPI_INT, 0, both[me != 0]);
}

#define FAULT(name) \
    if (strcmp(argv[1], #name) == 0) name()

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &me);
    MPI_Comm_size(WORLD, &size);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Barrier(WORLD);
    FAULT(crashes);
    FAULT(exits);
    FAULT(stalls);
    FAULT(no_room);
    FAULT(wrong_tag);
    FAULT(never_sent);
    FAULT(stray_elsewhere);
    FAULT(stray_barrier);
    FAULT(stray_at_the_end);
    FAULT(half_call);
    FAULT(half_operation);
    FAULT(three_operations);
    FAULT(own_root);
    FAULT(half_gather);
    FAULT(short_of_one_root);
    FAULT(short_of_all);
    FAULT(narrow_root);
    FAULT(crossed_broadcasts);
    MPI_Finalize();
    return 0;
}
