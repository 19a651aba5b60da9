// shuffle needs no permutation to be passed around, and every rank takes part in sharing the checkpoint.
#include <lockstep/collectives.hpp>

#include <cstdio>
#include <numeric>
#include <string>
#include <vector>

namespace lc = lockstep::collectives;

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    const lc::Group& world = lc::world();
    constexpr int row_count = 5;
    const int first_row = world.rank() * row_count;

    std::vector<double> rows(row_count);
    std::iota(rows.begin(), rows.end(), first_row);
    bool right = true;
    for (int epoch = 0; epoch < 2; ++epoch) {
        const lc::Joined before = lc::all_gather(world, rows);
        lc::shuffle(world, rows, epoch);
        for (int row = 0; row < row_count; ++row) {
            const int64_t source = lc::shuffle_source(epoch, before.rows(), first_row + row);
            right = right && rows[row] == before.data<double>()[source];
        }
        if (epoch == 0) {
            const std::string checkpoint = lc::agree(world, world.rank() == 0 ? std::string(455, ' ') : "");
            right = right && checkpoint.size() == 455;
        }
    }
    std::printf("rank %d holds [%g, %g, %g, %g, %g]: %s\n", world.rank(), rows[0], rows[1], rows[2], rows[3], rows[4],
                right ? "right" : "wrong");
    MPI_Finalize();
    return right ? 0 : 1;
}
