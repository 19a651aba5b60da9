#include <gtest/gtest.h>

#include <csignal>

#include "arguments/paths.hpp"

namespace lockstep::test {
namespace {

void fail(Scene& scene, int32_t rank, const Fingerprint& call, const How& how = {}) {
    scene.process(rank).details[scene.call(rank, call, 5, how).index].error = CallError{ErrorClass::argument};
}

Scene after_bad_root() {
    Scene scene{2};
    for (const int32_t rank : {0, 1}) fail(scene, rank, bcast(items(1), 7));
    return scene;
}

TEST(SurvivedErrors, AreWarningsWhileTheJobRunsAndOnceItHasFinished) {
    Scene scene = after_bad_root();
    EXPECT_EQ(scene.findings(), "warning invalid_argument 0-1 line 5");
    scene.finish();
    EXPECT_EQ(scene.findings(), "warning invalid_argument 0-1 line 5");
}

TEST(SurvivedErrors, DoNotIncludeOneThatARankGaveUpOn) {
    Scene scene = after_bad_root();
    scene.all(barrier, 6);
    scene.finish();
    scene.process(1).ending.code = 1;
    EXPECT_EQ(scene.findings(), "error invalid_argument 0-1 line 5");
}

TEST(SurvivedErrors, DoNotExplainALaterCrash) {
    Scene scene = after_bad_root();
    scene.all(allreduce(items(1)), 6);
    scene.all(allreduce(items(1)), 7, {.returns = false});
    scene.process(1).ending = {EndKind::crashed, SIGSEGV};
    EXPECT_EQ(scene.findings(), "error died_in_call 1 line 7; warning invalid_argument 0-1 line 5");
}

TEST(SurvivedErrors, DoNotIncludeOneWhoseRepeatWasFatal) {
    Scene scene = after_bad_root();
    scene.all(allreduce(items(1)), 6);
    for (const int32_t rank : {0, 1}) {
        fail(scene, rank, bcast(items(1), 7), {.returns = false});
        scene.process(rank).ending = {EndKind::aborted};
    }
    EXPECT_EQ(scene.findings(), "error invalid_argument 0-1 line 5");
}

TEST(SurvivedErrors, DoNotIncludeOneThatSomeRankWasNotToldOf) {
    Scene scene{2};
    scene.call(0, bcast(items(4)), 5);
    fail(scene, 1, bcast(items(3)));
    scene.finish();
    EXPECT_EQ(scene.findings(), "error count_mismatch 0-1 line 5");
}

}  // namespace
}  // namespace lockstep::test
