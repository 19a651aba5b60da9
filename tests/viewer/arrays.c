/* Sums a matrix over three ranks: arrays ROWS STORY. Element [r, c] is 1000 r + c, but for rank 1's odd ones. */
#include <lockstep/annotate.h>
#include <math.h>
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

enum { COLUMNS = 50 };

/* A comment of two lines:
 * for "all" that, it is no code */
static void sum(const float* input, float* output, const int64_t* shape) {
    const int count = (int)(shape[0] * shape[1]);
    lockstep_buffer(input, "gradient", 2, shape, NULL);
    lockstep_buffer(output, "total", 2, shape, NULL);
    MPI_Allreduce(input, output, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD); /* the sum, whose line is a long one */
}

static void step(int rank, int rows, const char* story) {
    const int64_t shape[] = {rows, COLUMNS};
    float* input = calloc((size_t)rows * COLUMNS, sizeof(float));
    float* output = calloc((size_t)rows * COLUMNS, sizeof(float));
    for (int row = 0; row < rows; ++row) {
        for (int column = 0; column < COLUMNS; ++column) input[row * COLUMNS + column] = (float)(1000 * row + column);
    }
    if (rank == 1 && strcmp(story, "clean") != 0) input[12 * COLUMNS + 3] = -1;
    if (rank == 1 && strcmp(story, "nan") == 0) input[30 * COLUMNS + 41] = input[31 * COLUMNS] = NAN;
    sum(input, output, shape); /* the step */
    free(input);
    free(output);
}

int main(int argc, char** argv) {
    int rank = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    step(rank, atoi(argv[1]), "clean");
    step(rank, atoi(argv[1]), argv[2]);
    return MPI_Finalize();
}
