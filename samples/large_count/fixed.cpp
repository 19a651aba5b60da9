// all_reduce takes a permuted tensor as it is, and any number of elements.
// With the argument "large", it also sums over 2^31 elements, which takes 2 GiB on each rank.
#include <lockstep/collectives.hpp>

#include <algorithm>
#include <cstdio>
#include <numeric>
#include <string_view>
#include <vector>

namespace lc = lockstep::collectives;

namespace {

bool sum_permuted(const lc::Group& world) {
    std::vector<int64_t> memory(12);
    std::iota(memory.begin(), memory.end(), 0);
    lc::all_reduce(world, lc::TensorView{memory.data(), {3, 4}}.permuted({1, 0}));
    bool right = true;
    for (int index = 0; index < 12; ++index) right = right && memory[index] == index * world.size();
    return right;
}

bool sum_large(const lc::Group& world) {
    std::vector<int8_t> tensor((size_t{1} << 31) + (size_t{1} << 16), 1);
    lc::all_reduce(world, tensor);
    const auto expected = static_cast<int8_t>(world.size());
    return tensor[0] == expected && std::equal(tensor.begin() + 1, tensor.end(), tensor.begin());
}

}  // namespace

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    const lc::Group& world = lc::world();
    bool right = sum_permuted(world);
    std::printf("rank %d, permuted: %s\n", world.rank(), right ? "right" : "wrong");
    if (argc > 1 && std::string_view{argv[1]} == "large") {
        right = sum_large(world) && right;
        std::printf("rank %d, large: %s\n", world.rank(), right ? "right" : "wrong");
    }
    MPI_Finalize();
    return right ? 0 : 1;
}
