#include <mpi.h>

namespace solver {

[[gnu::always_inline]] inline void agree(int& value) {
    MPI_Bcast(&value, 1, MPI_INT, 0, MPI_COMM_WORLD);  // inlined
}

[[gnu::noinline]] int step(int value) {
    agree(value);
    MPI_Barrier(MPI_COMM_WORLD);  // direct
    return value + 1;
}

}  // namespace solver

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    const int value = solver::step(argc);
    MPI_Finalize();
    return value == argc + 1 ? 0 : 1;
}
