// Each rank draws its own batch of rows, and all_reduce_indexed reduces every row over the ranks that drew it.
#include <lockstep/collectives.hpp>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <numeric>
#include <random>
#include <vector>

namespace lc = lockstep::collectives;

namespace {

constexpr int row_count = 3900;
constexpr int batch_size = 100;

// Rank 2 has fewer samples, so its last batch is short.
std::vector<int> epoch_order(int rank, uint64_t seed) {
    std::vector<int> samples(rank == 2 ? 3877 : row_count);
    std::iota(samples.begin(), samples.end(), 0);
    std::shuffle(samples.begin(), samples.end(), std::mt19937_64(seed + rank));
    return samples;
}

std::vector<int> batch_of(const std::vector<int>& samples, int first) {
    return {samples.begin() + first, samples.begin() + std::min<int>(first + batch_size, samples.size())};
}

}  // namespace

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    const lc::Group& world = lc::world();
    // The seed is shared only so that each rank can work out the right result by itself.
    const uint64_t seed = lc::agree(world, std::chrono::system_clock::now().time_since_epoch().count());
    std::vector<std::vector<int>> orders(world.size());
    for (int rank = 0; rank < world.size(); ++rank) orders[rank] = epoch_order(rank, seed);

    std::vector<float> buffer(row_count, 1.0F);
    std::vector<float> expected = buffer;
    for (int first = 0; first < row_count; first += batch_size) {
        const std::vector<int> indices = batch_of(orders[world.rank()], first);
        for (const int row : indices) buffer[row] += 1;
        lc::all_reduce_indexed(world, lc::TensorView{buffer.data(), {row_count, 1}}, indices);

        std::vector<int> contributors(row_count);
        for (const std::vector<int>& order : orders) {
            for (const int row : batch_of(order, first)) ++contributors[row];
        }
        for (int row = 0; row < row_count; ++row) {
            if (contributors[row] > 0) expected[row] = (expected[row] + 1) * static_cast<float>(contributors[row]);
        }
    }
    const bool right = buffer == expected;
    std::printf("rank %d finished the epoch: %s\n", world.rank(), right ? "right" : "wrong");
    MPI_Finalize();
    return right ? 0 : 1;
}
