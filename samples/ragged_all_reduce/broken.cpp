// Each rank draws its own batch of rows and all-reduces just those. Rank 2 has fewer samples, so its last batch is
// short.
#include <lockstep/annotate.h>
#include <mpi.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <numeric>
#include <random>
#include <vector>

namespace {

constexpr int batch_size = 100;

void sync_buffer(std::vector<float>& buffer, const std::vector<int>& indices) {
    std::vector<float> rows(batch_size);
    const int count = static_cast<int>(indices.size());
    for (int row = 0; row < count; ++row) rows[row] = buffer[indices[row]];

    // Optional: without it, Lockstep sees the count but not the shape.
    const int64_t shape[] = {count, 1};
    lockstep_buffer(rows.data(), nullptr, 2, shape, nullptr);
    MPI_Allreduce(MPI_IN_PLACE, rows.data(), count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);

    for (int row = 0; row < count; ++row) buffer[indices[row]] = rows[row];
}

}  // namespace

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);

    std::vector<float> buffer(3900, 1.0F);
    std::vector<int> samples(rank == 2 ? 3877 : 3900);
    std::iota(samples.begin(), samples.end(), 0);
    std::shuffle(samples.begin(), samples.end(),
                 std::mt19937_64(std::chrono::system_clock::now().time_since_epoch().count()));

    for (auto first = samples.begin(); first != samples.end();) {
        const auto last = first + std::min<std::ptrdiff_t>(batch_size, samples.end() - first);
        sync_buffer(buffer, {first, last});
        first = last;
    }
    std::printf("rank %d finished the epoch\n", rank);
    MPI_Finalize();
}
