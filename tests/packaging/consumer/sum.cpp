#include <lockstep/annotate.h>
#include <mpi.h>

#include <cstdio>
#include <lockstep/collectives.hpp>
#include <vector>

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    std::vector<int> values{21};
    lockstep_step();
    lockstep::collectives::all_reduce(lockstep::collectives::world(), values);
    std::printf("%d\n", values[0]);
    MPI_Finalize();
}
