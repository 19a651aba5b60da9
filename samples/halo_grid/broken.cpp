// A transposed grid is all-reduced as flat memory into a C-order one. It comes back scrambled, with exit status 0.
#include <lockstep/annotate.h>
#include <mpi.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <numeric>
#include <vector>

namespace {

constexpr int planes_per_rank = 3;
constexpr int overlap = 2;
constexpr int ny = 4;
constexpr int nz = 5;
constexpr int plane = ny * nz;

struct Field {
    std::array<int64_t, 3> shape;
    std::array<int64_t, 3> strides;
    std::vector<double> cells = std::vector<double>(shape[0] * plane);

    [[nodiscard]] double at(int x, int y, int z) const {
        return cells[x * strides[0] + y * strides[1] + z * strides[2]];
    }
};

Field all_reduce(const Field& field) {
    Field total{field.shape, {plane, nz, 1}};
    // MPI sees only flat memory, so these tell Lockstep the layouts.
    lockstep_buffer(field.cells.data(), "density", 3, field.shape.data(), field.strides.data());
    lockstep_buffer(total.cells.data(), "total", 3, total.shape.data(), total.strides.data());
    const int count = static_cast<int>(field.cells.size());
    MPI_Allreduce(field.cells.data(), total.cells.data(), count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return total;
}

void synchronize(std::vector<double>& slab, int left, int right) {
    constexpr int halo = overlap * plane;
    constexpr int own = planes_per_rank * plane;
    MPI_Sendrecv(&slab[halo], halo, MPI_DOUBLE, left, 0, &slab[halo + own], halo, MPI_DOUBLE, right, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Sendrecv(&slab[own], halo, MPI_DOUBLE, right, 1, slab.data(), halo, MPI_DOUBLE, left, 1, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
}

}  // namespace

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    int rank = 0;
    int size = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    // The solver keeps its density as [z, y, x].
    const int nx = planes_per_rank * size;
    Field density{{nx, ny, nz}, {1, nx, nx * ny}};
    std::iota(density.cells.begin(), density.cells.end(), 0.0);
    const Field total = all_reduce(density);

    constexpr int own = planes_per_rank * plane;
    std::vector<double> slab(own + 2 * overlap * plane);
    std::copy_n(&total.cells[rank * own], own, &slab[overlap * plane]);
    synchronize(slab, (rank + size - 1) % size, (rank + 1) % size);
    Field gathered{total.shape, total.strides};
    MPI_Gather(&slab[overlap * plane], own, MPI_DOUBLE, gathered.cells.data(), own, MPI_DOUBLE, 0, MPI_COMM_WORLD);

    int wrong = 0;
    for (int cell = 0; cell < nx * plane; ++cell) {
        wrong += gathered.cells[cell] != size * density.at(cell / plane, cell / nz % ny, cell % nz);
    }
    if (rank == 0) std::printf("%d of %d cells are wrong\n", wrong, nx * plane);
    MPI_Finalize();
}
