#include <boost/mpi.hpp>
#include <boost/serialization/string.hpp>
#include <functional>
#include <string>

int main(int argc, char** argv) {
    const boost::mpi::environment environment{argc, argv};
    const boost::mpi::communicator world;
    std::string text = "text";
    const double sum = boost::mpi::all_reduce(world, 1.0, std::plus<double>{});  // sum
    boost::mpi::broadcast(world, text, 0);                                       // text
    world.barrier();                                                             // barrier
    return sum == world.size() ? 0 : 1;
}
