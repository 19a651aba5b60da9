// Verdicts that compare the times of two ranks, on hosts whose clocks differ.
#include <gtest/gtest.h>

#include "analysis/scene.hpp"

namespace lockstep::test {
namespace {

// Rank 1 is on another host, whose clock is ahead by the parameter. A barrier shows that.
class SkewedHosts : public ::testing::TestWithParam<int64_t> {
protected:
    SkewedHosts() {
        scene.process(1).clock = 1;
        scene.now_ns = {start_ns(0), start_ns(1)};
        scene.all(barrier, 1);
    }
    [[nodiscard]] static int64_t start_ns(int32_t rank) { return (100 + rank * GetParam()) * second; }
    void end(int32_t rank, Ending ending, int64_t after_ns) {
        scene.process(rank).ending = ending;
        scene.process(rank).last_seen_ns = start_ns(rank) + after_ns;
    }

    Scene scene{2};
};
INSTANTIATE_TEST_SUITE_P(Seconds, SkewedHosts, ::testing::Values(-50, 0, 50));

TEST_P(SkewedHosts, ALongWaitForARankThatHasExitedIsADeadlock) {
    scene.wait(0, WaitKind::receive, 1);
    end(0, {EndKind::killed}, 10 * second);
    end(1, {EndKind::exited}, second);
    EXPECT_EQ(scene.findings(), "error deadlock 0-1");
}

TEST_P(SkewedHosts, AWaitThatEndedWithItsPeerIsNone) {
    scene.wait(0, WaitKind::receive, 1);
    end(0, {EndKind::killed}, 10 * second);
    end(1, {EndKind::exited}, 10 * second);
    EXPECT_EQ(scene.findings(), "note died_in_call");
}

TEST_P(SkewedHosts, ARankThatStayedAwayUntilTheGuardGaveUpIsNamed) {
    scene.call(0, barrier, 2, {.returns = false});
    end(0, {EndKind::guard}, 10 * second);
    end(1, {EndKind::killed}, 10 * second);
    EXPECT_EQ(scene.findings(), "warning missing_rank 1 line 2; note died_in_call");
}

TEST_P(SkewedHosts, ARankThatWasKilledLongBeforeIsNot) {
    scene.call(0, barrier, 2, {.returns = false});
    end(0, {EndKind::guard}, 10 * second);
    end(1, {EndKind::killed}, second);
    EXPECT_EQ(scene.findings(), "note died_in_call");
}

}  // namespace
}  // namespace lockstep::test
