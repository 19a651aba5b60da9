// Where in its code a slow rank lost its time.
#include "analysis/delays.hpp"

#include <gtest/gtest.h>

#include "analysis/scene.hpp"

namespace lockstep::test {
namespace {

TEST(Delays, WorkThatAllRanksDoBeforeDifferentCallsIsNoLoss) {
    Scene scene{3};
    const auto site = [&](int32_t line) {
        return scene.trace().context(scene.call(0, {.op = Op::barrier}, line)).site;
    };
    std::vector<CodeStretch> loops;
    for (int32_t rank = 0; rank < 3; ++rank) {
        // Each stage of a pipeline sets itself up, and then loops at a line of its own.
        const SiteId start = site(1), own = site(10 + rank);
        loops.push_back({.from_site = own, .to_site = own});
        const TimeSpent spent{.stretches = {{{.from_site = start, .to_site = own}, 20 * second},
                                            {loops.back(), rank == 1 ? 2 * second : 0}}};
        scene.process(rank).time_spent = std::make_shared<const TimeSpent>(spent);
    }
    std::vector<RankTime> ranks{{}, {.caused_ns = 2 * second}, {}};
    follow_delays(scene.trace(), ranks);
    ASSERT_TRUE(ranks[1].loss);
    EXPECT_EQ(ranks[1].loss->stretch, loops[1]);
    EXPECT_EQ(ranks[1].loss->ns, 2 * second);
}

}  // namespace
}  // namespace lockstep::test
