/* Two threads of each rank make calls at once, each on a communicator of its own, in an order that timing decides. */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

struct Work {
    MPI_Comm comm;
    long sum;
};

static void* work(void* argument) {
    struct Work* const own = argument;
    for (int round = 0; round < 20; round++) {
        usleep((getpid() + round) % 3 * 100);
        MPI_Allreduce(MPI_IN_PLACE, &own->sum, 1, MPI_LONG, MPI_SUM, own->comm);
        own->sum += round;
    }
    return NULL;
}

int main(int argc, char** argv) {
    int level, me;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    struct Work works[2] = {{.sum = me + 1}, {.sum = 100 * me}};
    pthread_t threads[2];
    for (int i = 0; i < 2; i++) MPI_Comm_dup(MPI_COMM_WORLD, &works[i].comm);
    for (int i = 0; i < 2; i++) pthread_create(&threads[i], NULL, work, &works[i]);
    for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
    printf("rank %d: %ld %ld\n", me, works[0].sum, works[1].sum);
    return MPI_Finalize();
}
