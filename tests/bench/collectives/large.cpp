// Times a large all_reduce of int64 beside plain MPI_Allreduce, whole and in chunks. The contenders take turns, so that
// all see the same machine. Prints the seconds of each round as JSON.
// usage: large PLANES ROUNDS
#include <lockstep/collectives.hpp>

#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <string>
#include <utility>
#include <vector>

namespace lc = lockstep::collectives;

namespace {

constexpr int64_t rows = 500;
constexpr int64_t columns = 1000;

struct Contender {
    std::string name;
    std::function<void()> call;
    std::vector<double> seconds;
};

// In huge pages, as NumPy's arrays are. MPI gains most from them, since it pins each page that it copies.
int64_t* touched_array(int64_t elements) {
    constexpr int64_t huge_page = 2 << 20;
    const int64_t bytes = (elements * int64_t{sizeof(int64_t)} / huge_page + 1) * huge_page;
    auto* const array = static_cast<int64_t*>(std::aligned_alloc(huge_page, bytes));
    if (!array) MPI_Abort(MPI_COMM_WORLD, 1);
    madvise(array, bytes, MADV_HUGEPAGE);
    std::fill_n(array, elements, 1);
    return array;
}

void plain_all_reduce(int64_t* input, int64_t* output, int64_t elements, int64_t chunk) {
    for (int64_t first = 0; first < elements; first += chunk) {
        MPI_Allreduce(input == output ? MPI_IN_PLACE : input + first, output + first,
                      static_cast<int>(std::min(chunk, elements - first)), MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
    }
}

// Until the slower rank is done.
double seconds_of(const Contender& contender) {
    MPI_Barrier(MPI_COMM_WORLD);
    const double start = MPI_Wtime();
    contender.call();
    double seconds = MPI_Wtime() - start;
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return seconds;
}

}  // namespace

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    if (argc != 3) MPI_Abort(MPI_COMM_WORLD, 2);
    const int64_t planes = std::atoll(argv[1]);
    const int rounds = std::atoi(argv[2]);
    const int64_t elements = planes * rows * columns;
    int64_t* const input = touched_array(elements);

    std::vector<Contender> contenders;
    for (int64_t* const output : {input, touched_array(elements)}) {
        const auto add = [&](std::string name, std::function<void()> call) {
            contenders.push_back({name.append(output == input ? ", in place" : ", out of place"), std::move(call)});
        };
        const lc::TensorView from{input, {planes, rows, columns}};
        const lc::TensorView to{output, {planes, rows, columns}};
        add("whole", [=] { plain_all_reduce(input, output, elements, elements); });
        for (const int64_t kibibytes : {256, 1024, 2048, 8192}) {
            add(std::to_string(kibibytes), [=] { plain_all_reduce(input, output, elements, kibibytes * 1024 / 8); });
        }
        add("contiguous", [=] { lc::all_reduce(lc::world(), from, to); });
        add("permuted", [=] { lc::all_reduce(lc::world(), from.permuted({2, 1, 0}), to.permuted({2, 1, 0})); });
    }

    // The first round only warms up.
    for (int round = 0; round <= rounds; ++round) {
        for (Contender& contender : contenders) {
            const double seconds = seconds_of(contender);
            if (round > 0) contender.seconds.push_back(seconds);
        }
    }
    if (lc::world().rank() == 0) {
        const char* separator = "{";
        for (Contender& contender : contenders) {
            std::printf("%s\"%s\": [", std::exchange(separator, ", "), contender.name.c_str());
            for (int round = 0; round < rounds; ++round)
                std::printf("%s%g", round ? ", " : "", contender.seconds[round]);
            std::printf("]");
        }
        std::printf("}\n");
    }
    MPI_Finalize();
}
