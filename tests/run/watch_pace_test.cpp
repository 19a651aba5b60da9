#include "cli/watch_pace.hpp"

#include "spool/fake_rank.hpp"
#include "support/scratch.hpp"

namespace lockstep::testing {
namespace {

using namespace std::chrono_literals;
using cli::WatchPace;

class Pace : public ::testing::Test {
protected:
    // A look that has cost this much would earn the longest rest.
    void SetUp() override {
        pace.begin_look();
        while (pace.rest_after_look() < 2s) {
        }
    }

    FakeRank start(int32_t rank) { return FakeRank{{.trace = path, .rank = rank, .world_size = 2, .max_bytes = cap}}; }

    double rest_after(WatchPace::Clock::duration elapsed) {
        pace.note(spool_state(path), now += elapsed);
        return pace.rest_after_look().count();
    }

    static constexpr uint64_t cap = 1 << 20;
    // Under that cap, about once round the ring.
    static constexpr int64_t lap_calls = 13'000;
    Scratch scratch;
    std::string path = scratch / "job.db";
    WatchPace pace{60};
    WatchPace::Clock::time_point now = WatchPace::Clock::now();
};

TEST_F(Pace, FollowsWhatIsWrittenOnceTheFileHasStoppedGrowing) {
    FakeRank rank = start(0);
    rank.calls(2 * lap_calls);
    EXPECT_EQ(rest_after(1h), 2);
    rank.calls(lap_calls);
    EXPECT_NEAR(rest_after(1s), 1.0 / 3, 0.07);
}

TEST_F(Pace, FollowsTheProcessThatWritesNowAndNotTheOneThatHasWrittenMost) {
    FakeRank earlier = start(0), later = start(1);
    earlier.calls(5 * lap_calls);
    EXPECT_EQ(rest_after(1h), 2);
    later.calls(lap_calls);
    EXPECT_NEAR(rest_after(1s), 1.0 / 3, 0.07);
}

TEST_F(Pace, RelaxesByDegreesAfterABurst) {
    FakeRank rank = start(0);
    EXPECT_EQ(rest_after(1h), 2);
    rank.calls(lap_calls);
    const double at_once = rest_after(1s);
    EXPECT_DOUBLE_EQ(rest_after(1s), 2 * at_once);
    rest_after(1s);
    EXPECT_EQ(rest_after(1s), 2);
}

}  // namespace
}  // namespace lockstep::testing
