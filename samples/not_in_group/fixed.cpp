// Every rank may call all_gather on a Group. One that is not in it gets its own input back.
#include <lockstep/collectives.hpp>

#include <algorithm>
#include <cstdio>
#include <span>
#include <vector>

namespace lc = lockstep::collectives;

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    const lc::Group& world = lc::world();
    const auto score_of = [](int rank) { return 0.5F + static_cast<float>(rank); };

    std::vector<int> even_ranks;
    for (int rank = 0; rank < world.size(); rank += 2) even_ranks.push_back(rank);
    const lc::Group evaluators = world.subgroup(even_ranks);

    const std::vector<float> score{score_of(world.rank())};
    const lc::Joined scores = lc::all_gather(evaluators, score);

    const std::vector<int> scorers = evaluators.is_member() ? even_ranks : std::vector{world.rank()};
    const bool right = std::ranges::equal(std::span(scores.data<float>(), scores.rows()), scorers, {}, {}, score_of);
    std::printf("rank %d holds %zu scores: %s\n", world.rank(), scorers.size(), right ? "right" : "wrong");
    MPI_Finalize();
    return right ? 0 : 1;
}
