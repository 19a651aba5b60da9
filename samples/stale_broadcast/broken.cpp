// Rank 0 alone broadcasts a checkpoint. Nothing hangs, and the next broadcast delivers that checkpoint's length.
#include <mpi.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <numeric>
#include <random>
#include <string>
#include <vector>

namespace {

constexpr int row_count = 5;
using Permutation = std::array<int, row_count>;

Permutation draw_permutation(int rank, int epoch) {
    Permutation permutation{};
    if (rank == 0) {
        std::iota(permutation.begin(), permutation.end(), 0);
        std::shuffle(permutation.begin(), permutation.end(), std::mt19937(epoch));
    }
    MPI_Bcast(permutation.data(), row_count, MPI_INT, 0, MPI_COMM_WORLD);
    return permutation;
}

// Passes this rank's rows on to the next rank, in the permutation's order.
void shuffle(std::vector<double>& rows, const Permutation& permutation, int rank, int size) {
    std::vector<double> outgoing;
    for (const int row : permutation) outgoing.push_back(rows[static_cast<unsigned>(row) % row_count]);
    std::vector<int> sent(size), received(size), offsets(size);
    sent[(rank + 1) % size] = received[(rank + size - 1) % size] = row_count;
    MPI_Alltoallv(outgoing.data(), sent.data(), offsets.data(), MPI_DOUBLE, rows.data(), received.data(),
                  offsets.data(), MPI_DOUBLE, MPI_COMM_WORLD);
}

void save_checkpoint() {
    std::string state(455, ' ');
    int length = static_cast<int>(state.size());
    MPI_Bcast(&length, 1, MPI_INT, 0, MPI_COMM_WORLD);
    MPI_Bcast(state.data(), length, MPI_CHAR, 0, MPI_COMM_WORLD);
}

}  // namespace

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    int rank = 0;
    int size = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    std::vector<double> rows(row_count);
    std::iota(rows.begin(), rows.end(), rank * row_count);
    for (int epoch = 0; epoch < 2; ++epoch) {
        const Permutation order = draw_permutation(rank, epoch);
        std::printf("epoch %d: rank %d holds [%d, %d, %d, %d, %d]\n", epoch, rank, order[0], order[1], order[2],
                    order[3], order[4]);
        shuffle(rows, order, rank, size);
        if (rank == 0 && epoch == 0) save_checkpoint();
    }
    MPI_Finalize();
}
