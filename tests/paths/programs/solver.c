#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

double lib_norm(void);
double lib_dot(void);
void lib_copy(MPI_Comm* copy);
void lib_receive(int from);
void lib_solve(void (*callback)(void));

static void residual(void) {
    lib_norm();  // in residual
}

static void* background(void* unused) {
    lib_dot();  // in the thread
    return unused;
}

static void sum(void) {
    int value = 1;
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);  // in sum
}

// Some pairs of sizes put both ways to `sum` at one depth, with their return addresses at different places.
static void padded(int bytes, int fill) {
    char room[bytes];
    if (fill) memset(room, fill, bytes);
    sum();  // in padded
}

static void detour(int bytes, int fill) {
    padded(bytes, fill);  // in detour
}

static void halve(int levels) {
    if (levels == 0) {
        sum();  // at a leaf
        return;
    }
    halve(levels - 1);  // left
    halve(levels - 1);  // right
}

static void descend(int levels) {
    levels > 0 ? descend(levels - 1) : sum();  // descending
}

int main(int argc, char** argv) {
    int level = 0;
    int rank = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    const char* const story = argv[1];
    for (int round = 0; strcmp(story, "library") == 0 && round < 3; ++round) {
        lib_norm();           // first norm
        lib_dot();            // first dot
        lib_norm();           // second norm
        lib_solve(residual);  // solve
        sum();                // first sum
        sum();                // second sum
    }
    for (int round = 0; strcmp(story, "arrays") == 0 && round < 200; ++round) {
        padded(16 * (1 + round % 7), round % 3 * round);  // straight
        detour(16 * (1 + round % 5), round % 2 * round);  // roundabout
    }
    if (strcmp(story, "thread") == 0) {
        pthread_t thread;
        pthread_create(&thread, NULL, background, NULL);
        pthread_join(thread, NULL);
    } else if (strcmp(story, "tree") == 0) {
        struct rusage usage;
        halve(atoi(argv[2]));  // the root
        getrusage(RUSAGE_SELF, &usage);
        printf("%ld\n", usage.ru_maxrss);
    } else if (strcmp(story, "deep") == 0) {
        descend(atoi(argv[2]));
    } else if (strcmp(story, "wait") == 0) {
        MPI_Comm copy;
        lib_copy(&copy);  // copy
        MPI_Barrier(copy);
        lib_receive(1 - rank);  // receive
    }
    MPI_Finalize();
    return 0;
}
