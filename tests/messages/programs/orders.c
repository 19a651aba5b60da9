// Orders of messages and collectives on three ranks, named by the argument. Some need buffering, and some only seem to.
#include <mpi.h>
#include <string.h>
#include <unistd.h>

static int rank;
static int value;
static MPI_Request request;

static void to(int peer) { MPI_Send(&rank, 1, MPI_INT, peer, 0, MPI_COMM_WORLD); }

static int from(int peer) {
    MPI_Status status;
    MPI_Recv(&value, 1, MPI_INT, peer, 0, MPI_COMM_WORLD, &status);
    return status.MPI_SOURCE;
}

static void all_send_first(void) {
    to((rank + 1) % 3);
    from((rank + 2) % 3);
}

static void wait_before_receive(void) {
    MPI_Isend(&rank, 1, MPI_INT, (rank + 1) % 3, 0, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    from((rank + 2) % 3);
}

static void send_across_barrier(void) {
    if (rank == 0) to(1);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1) from(0);
}

static void signal_across_barrier(void) {
    if (rank == 0) MPI_Send(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1) MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void receive_before_broadcast(void) {
    if (rank == 1) from(0);
    MPI_Bcast(&value, 1, MPI_INT, 0, MPI_COMM_WORLD);
    if (rank == 0) to(1);
}

static void wait_after_receive(void) {
    MPI_Isend(&rank, 1, MPI_INT, (rank + 1) % 3, 0, MPI_COMM_WORLD, &request);
    MPI_Barrier(MPI_COMM_WORLD);
    from((rank + 2) % 3);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void buffered_on_purpose(void) {
    static char room[1024];
    MPI_Buffer_attach(room, sizeof room);
    MPI_Bsend(&rank, 1, MPI_INT, (rank + 1) % 3, 0, MPI_COMM_WORLD);
    from((rank + 2) % 3);
}

// Rank 0 serves whoever has asked, and looks at rank 2 first. Without buffering rank 1 would simply be the first.
static void served_in_another_order(void) {
    if (rank == 0) {
        usleep(300000);
        for (int client = 2, served = 0; served < 2; client = 3 - client) {
            int asked = 0;
            for (int look = 0; look < 100 && !asked; ++look)
                MPI_Iprobe(client, 0, MPI_COMM_WORLD, &asked, MPI_STATUS_IGNORE);
            if (asked) from(from(client));
            served += asked;
        }
        return;
    }
    if (rank == 2) from(1);
    to(0);
    to(0);
    if (rank == 1) to(2);
}

static void all_receive_first(void) {
    if (rank == 0) MPI_Send(&rank, 1, MPI_INT, 2, 4, MPI_COMM_WORLD);  // astray
    from((rank + 2) % 3);
    to((rank + 1) % 3);
}

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
#define ORDER(name) \
    if (strcmp(argv[1], #name) == 0) name()
    ORDER(all_send_first);
    ORDER(wait_before_receive);
    ORDER(send_across_barrier);
    ORDER(signal_across_barrier);
    ORDER(receive_before_broadcast);
    ORDER(wait_after_receive);
    ORDER(buffered_on_purpose);
    ORDER(served_in_another_order);
    ORDER(all_receive_first);
    return MPI_Finalize();
}
