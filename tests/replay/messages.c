/* Sends and receives on 2 ranks, one story for each word that the program takes as its argument. */
#include <mpi.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

static int me, other, in[64], out[64];

static void modes(void) {
    static char room[1024];
    MPI_Request request;
    MPI_Buffer_attach(room, sizeof room);
    MPI_Bsend(out, 3, MPI_INT, other, 1, WORLD);
    MPI_Recv(in, 3, MPI_INT, other, 1, WORLD, IGNORE);
    if (me == 0) MPI_Ssend(out + 1, 4, MPI_INT, 1, 2, WORLD);
    if (me == 1) MPI_Recv(in, 9, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, IGNORE);
    MPI_Issend(out + 2, 5, MPI_INT, other, 3, WORLD, &request);
    MPI_Barrier(WORLD);
    MPI_Recv(in, 5, MPI_INT, other, 3, WORLD, IGNORE);
    MPI_Wait(&request, IGNORE);
}

static void spellings(void) {
    MPI_Request requests[2];
    MPI_Datatype column;
    MPI_Message message;
    MPI_Comm reversed;
    MPI_Comm_split(WORLD, 0, -me, &reversed);
    MPI_Type_vector(3, 1, 4, MPI_INT, &column);
    MPI_Type_commit(&column);
    MPI_Sendrecv(out, 1, column, me, 4, in, 3, MPI_INT, me, 4, reversed, IGNORE);
    MPI_Comm_free(&reversed);
    MPI_Sendrecv(out, 2, MPI_INT, me, 5, in, 2, MPI_INT, me, 5, WORLD, IGNORE);
    MPI_Recv_init(in, 6, MPI_INT, other, 6, WORLD, &requests[0]);
    MPI_Send_init(out, 6, MPI_INT, other, 6, WORLD, &requests[1]);
    for (int round = 0; round < 2; round++) {
        MPI_Startall(2, requests);
        MPI_Wait(&requests[0], IGNORE);
        MPI_Wait(&requests[1], IGNORE);
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    if (me == 1) MPI_Send(out, 7, MPI_INT, 0, 7, WORLD);
    if (me == 0) MPI_Mprobe(MPI_ANY_SOURCE, 7, WORLD, &message, IGNORE);
    if (me == 0) MPI_Mrecv(in, 7, MPI_INT, &message, IGNORE);
    MPI_Irecv(in, 1, MPI_INT, other, 8, WORLD, &requests[0]);
    MPI_Cancel(&requests[0]);
    MPI_Wait(&requests[0], IGNORE);
}

static void correct(void) {
    modes();
    spellings();
    MPI_Barrier(WORLD);
}

/* Rank 0 also sends to itself, so the two tails begin in different rounds. */
static void long_run(void) {
    for (int round = 0; round < 200; round++) {
        MPI_Sendrecv(out, 1, MPI_INT, other, 1, in, 1, MPI_INT, other, 1, WORLD, IGNORE);
        if (me == 0) MPI_Sendrecv(out, 1, MPI_INT, 0, 2, in, 1, MPI_INT, 0, 2, WORLD, IGNORE);
        if (round % 50 == 0) MPI_Barrier(WORLD);
    }
}

/* A released send is legal at any size, though a wait in its place would hang. */
static void released(void) {
    static int sent[1 << 18], received[1 << 18];
    MPI_Request request;
    MPI_Isend(sent, 1 << 18, MPI_INT, other, 1, WORLD, &request);
    MPI_Request_free(&request);
    MPI_Recv(received, 1 << 18, MPI_INT, other, 1, WORLD, IGNORE);
    MPI_Barrier(WORLD);
}

/* In the last round, rank 0 departs from what it has always sent. */
static void rounds(int last_count, int last_tag) {
    for (int round = 0; round < 6; round++) {
        if (me == 0) MPI_Send(out, round == 5 ? last_count : 2, MPI_INT, 1, round == 5 ? last_tag : 1, WORLD);
        if (me == 1) MPI_Recv(in, 2, MPI_INT, 0, 1, WORLD, IGNORE);
        MPI_Barrier(WORLD);
    }
}

static void too_long(void) { rounds(3, 1); }

static void wrong_tag(void) { rounds(2, 7); }

static void other_type(void) {
    if (me == 0) MPI_Send(out, 2, MPI_INT, 1, 1, WORLD);
    if (me == 1) MPI_Recv(in, 2, MPI_FLOAT, 0, 1, WORLD, IGNORE);
}

static void no_such_peer(void) {
    if (me == 1) MPI_Send(out, 2, MPI_INT, 2, 1, WORLD);
}

static void both_receive(void) { MPI_Recv(in, 2, MPI_INT, other, 1, WORLD, IGNORE); }

static void both_probe(void) { MPI_Probe(other, 1, WORLD, IGNORE); }

static void both_send(void) {
    MPI_Send(out, 2, MPI_INT, other, 1, WORLD);
    MPI_Recv(in, 2, MPI_INT, other, 1, WORLD, IGNORE);
}

static void across_broadcast(void) {
    if (me == 1) MPI_Recv(in, 1, MPI_INT, 0, 1, WORLD, IGNORE);
    MPI_Bcast(out, 1, MPI_INT, 0, WORLD);
    if (me == 0) MPI_Send(out, 1, MPI_INT, 1, 1, WORLD);
}

/* On any number of ranks. */
static void ring_receives(void) {
    int size;
    MPI_Comm_size(WORLD, &size);
    MPI_Recv(in, 2, MPI_INT, (me + 1) % size, 1, WORLD, IGNORE);
}

#define STORY(name) \
    if (strcmp(argv[1], #name) == 0) name()

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &me);
    other = 1 - me;
    for (int i = 0; i < 64; i++) out[i] = 100 * me + i + 1;
    STORY(correct);
    STORY(long_run);
    STORY(released);
    STORY(too_long);
    STORY(wrong_tag);
    STORY(other_type);
    STORY(no_such_peer);
    STORY(both_receive);
    STORY(both_probe);
    STORY(both_send);
    STORY(across_broadcast);
    STORY(ring_receives);
    MPI_Finalize();
    return 0;
}
