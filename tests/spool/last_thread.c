#include <mpi.h>
#include <pthread.h>

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    MPI_Finalize();
    pthread_exit(NULL);
}
