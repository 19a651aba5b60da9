// Times small calls from C++, in batches that take turns so that all see the same machine. Prints JSON, in seconds.
#include <lockstep/collectives.hpp>

#include <algorithm>
#include <cstdio>
#include <random>
#include <vector>

namespace lc = lockstep::collectives;

namespace {

constexpr double run_seconds = 2;

class Timings {
public:
    template <typename Call>
    void add_batch(int calls, const Call& call) {
        MPI_Barrier(MPI_COMM_WORLD);
        const double start = MPI_Wtime();
        for (int done = 0; done < calls; ++done) call();
        seconds_.push_back((MPI_Wtime() - start) / calls);
    }

    [[nodiscard]] double median() {
        std::ranges::sort(seconds_);
        return seconds_[seconds_.size() / 2];
    }

private:
    std::vector<double> seconds_;
};

}  // namespace

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    const lc::Group& world = lc::world();
    int64_t value = 0;
    std::vector<float> buffer(1'000'000);
    std::vector<int64_t> rows(100);
    std::mt19937 random(world.rank());
    for (int64_t& row : rows) row = static_cast<int64_t>(random() % buffer.size());

    Timings plain, agreeing, trusting, indexed, full_size;
    for (const double end = MPI_Wtime() + run_seconds; lc::agree(world, MPI_Wtime() < end);) {
        plain.add_batch(500, [&] { MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD); });
        agreeing.add_batch(500, [&] { lc::all_reduce(world, {&value, {1}}); });
        trusting.add_batch(500, [&] { lc::all_reduce(world, {&value, {1}}, lc::ReduceOp::sum, {.agreement = false}); });
        indexed.add_batch(20, [&] { lc::all_reduce_indexed(world, buffer, rows); });
        full_size.add_batch(2, [&] {
            std::vector<float> temporary(buffer.size());
            for (const int64_t row : rows) temporary[row] = buffer[row];
            MPI_Allreduce(MPI_IN_PLACE, temporary.data(), static_cast<int>(buffer.size()), MPI_FLOAT, MPI_SUM,
                          MPI_COMM_WORLD);
            for (const int64_t row : rows) buffer[row] = temporary[row];
        });
    }
    if (world.rank() == 0) {
        std::printf("{\"plain\": %g, \"agreeing\": %g, \"trusting\": %g, \"indexed\": %g, \"full_size\": %g}\n",
                    plain.median(), agreeing.median(), trusting.median(), indexed.median(), full_size.median());
    }
    MPI_Finalize();
}
