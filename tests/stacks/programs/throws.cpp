// C++ exceptions that end a rank, and one that does not.
#include <mpi.h>

#include <cstdlib>
#include <exception>
#include <stdexcept>
#include <string_view>
#include <thread>

namespace mesh {

struct Tagged {
    virtual ~Tagged() = default;
    int tag = 0;
};
struct BadCell : Tagged, std::runtime_error {
    using std::runtime_error::runtime_error;
};

void refine() {
    throw BadCell{"cell 17 is inside out"};  // throws a cell
}

}  // namespace mesh

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    const std::string_view way = argv[1];
    if (way == "handler") std::set_terminate([] { MPI_Abort(MPI_COMM_WORLD, 1); });
    if (way == "number") throw 42;  // throws a number
    if (way == "thread") std::thread{mesh::refine}.join();
    if (way != "caught") mesh::refine();
    try {
        mesh::refine();
    } catch (const std::exception&) {
        std::abort();  // aborts in a handler
    }
}
