// Every rank calls all-gather on a group that only the even ranks belong to. The others pass the null communicator.
#include <mpi.h>

#include <cstdio>
#include <vector>

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    int rank = 0;
    int size = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    MPI_Comm evaluators = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2 == 0 ? 0 : MPI_UNDEFINED, rank, &evaluators);
    if (evaluators != MPI_COMM_NULL) MPI_Comm_set_name(evaluators, "evaluators");
    MPI_Barrier(MPI_COMM_WORLD);

    const float score = 0.5F + static_cast<float>(rank);
    std::vector<float> scores((size + 1) / 2);
    MPI_Allgather(&score, 1, MPI_FLOAT, scores.data(), 1, MPI_FLOAT, evaluators);
    std::printf("rank %d: the last score is %g\n", rank, scores.back());

    if (evaluators != MPI_COMM_NULL) MPI_Comm_free(&evaluators);
    MPI_Finalize();
}
