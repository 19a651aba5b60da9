// all_reduce follows the strides of both grids, and Grid does the splitting, the halos and the gathering.
// With the argument "cuda", the split grid is kept on the GPU.
#include <lockstep/collectives.hpp>

#include <cstdio>
#include <numeric>
#include <string_view>
#include <vector>

namespace lc = lockstep::collectives;

namespace {

constexpr int64_t planes_per_rank = 3;
constexpr int64_t ny = 4;
constexpr int64_t nz = 5;

// How many cells of `planes`, which start at plane `first` of the periodic grid, are not the sum of the densities.
int wrong_cells(const lc::TensorView& planes, int64_t first, int64_t ranks) {
    const int64_t nx = planes_per_rank * ranks;
    std::vector<double> cells(planes.elements());
    lc::copy(planes, lc::TensorView{cells.data(), planes.shape()});
    int wrong = 0;
    for (int64_t cell = 0; cell < planes.elements(); ++cell) {
        const int64_t x = (first + cell / (ny * nz) + nx) % nx;
        const int64_t density = x + nx * (cell / nz % ny + ny * (cell % nz));
        wrong += cells[cell] != static_cast<double>(ranks * density);
    }
    return wrong;
}

}  // namespace

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    const lc::Group& world = lc::world();
    const DLDevice device = argc > 1 && std::string_view{argv[1]} == "cuda" ? lc::cuda() : lc::cpu;

    // The solver keeps its density as [z, y, x].
    const int64_t nx = planes_per_rank * world.size();
    std::vector<double> cells(nx * ny * nz);
    std::iota(cells.begin(), cells.end(), 0.0);
    const lc::TensorView density = lc::TensorView{cells.data(), {nz, ny, nx}}.permuted({2, 1, 0});
    const lc::Tensor total = lc::Tensor::allocate(lc::Dtype::float64, density.shape());
    lc::all_reduce(world, density, total);

    int wrong = 0;
    for (int64_t overlap = 1; overlap <= planes_per_rank; ++overlap) {
        lc::Grid grid{world, {nx, ny, nz}, lc::Dtype::float64, {.overlap = overlap, .device = device}};
        lc::copy(total.sliced(0, grid.first_plane(), grid.planes()), grid.interior());
        grid.synchronize();
        wrong += wrong_cells(grid.local(), grid.first_plane() - overlap, world.size());
        const lc::Tensor gathered = grid.gather();
        if (world.rank() == 0) wrong += wrong_cells(gathered, 0, world.size());
    }
    std::printf("rank %d checked its cells: %s\n", world.rank(), wrong == 0 ? "right" : "wrong");
    MPI_Finalize();
    return wrong == 0 ? 0 : 1;
}
