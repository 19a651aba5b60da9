#include <gtest/gtest.h>

#include <csignal>

#include "analysis/outcome.hpp"
#include "analysis/report.hpp"
#include "analysis/scene.hpp"

namespace lockstep::test {
namespace {

using Cause = Failure::Cause;

const Fingerprint sum = allreduce(items(1));
const Fingerprint torch_sum = [] {
    Fingerprint call = sum;
    call.api = Api::torch;
    return call;
}();

std::string report_of(Scene& scene) { return report_text(scene.trace(), analyse(scene.trace()), {}); }
bool says(Scene& scene, const std::string& words) { return report_of(scene).find(words) != std::string::npos; }

// Ranks 0 and 2 are in the second call, to which rank 1 has not come.
Scene waiting_for_rank_1(const Fingerprint& call = sum) {
    Scene scene{3};
    scene.all(call, 1);
    for (const int32_t rank : {0, 2}) scene.call(rank, call, 2, {.returns = false});
    return scene;
}

// The rank's last call ends with an error after 30 s, which it does not catch.
void give_up(Scene& scene, int32_t rank, const std::string& text) {
    Process& process = scene.process(rank);
    const CallIndex last = process.calls.size() - 1;
    process.calls.set_exit(last, scene.now_ns[rank] += 30 * second);
    process.details[last].error = CallError{ErrorClass::other, 0, text};
    scene.fail(rank, Cause::exception, "RuntimeError", 2);
    process.ending = {EndKind::exited, 1};
}

TEST(Failures, ACrashOutsideAnyCallComesBeforeTheCallThatItsRankMissed) {
    Scene scene = waiting_for_rank_1();
    scene.process(1).ending = {EndKind::crashed, SIGSEGV};
    EXPECT_EQ(scene.findings(), "error rank_failed 1");
    scene.fail(1, Cause::crash, "SIGSEGV", 14);
    EXPECT_EQ(scene.findings(), "error rank_failed 1 line 14");
    EXPECT_TRUE(says(scene, "Rank 1 crashed with SIGSEGV: why. That was after Allreduce #0")) << report_of(scene);
}

TEST(Failures, AnExceptionCountsWhileItsRankHangsInItsCleanUp) {
    for (const Fingerprint& clean_up : {Fingerprint{.op = Op::finalize}, barrier}) {
        Scene scene = waiting_for_rank_1();
        scene.fail(1, Cause::exception, "KeyError", 7);
        scene.call(1, clean_up, 99, {.returns = false});
        EXPECT_EQ(scene.findings(), "error rank_failed 1 line 7");
        EXPECT_NE(report_json(scene.trace(), analyse(scene.trace()), {}).find(R"("exception": "KeyError: why")"),
                  std::string::npos);
    }
}

TEST(Failures, PeersThatLoseTheRankAreNoSuspects) {
    Scene scene = waiting_for_rank_1(torch_sum);
    scene.fail(1, Cause::exception, "KeyError", 7);
    scene.process(1).ending = {EndKind::exited, 1};
    for (const int32_t rank : {0, 2}) give_up(scene, rank, "Connection closed by peer");
    EXPECT_EQ(scene.findings(), "error rank_failed 1 line 7");
}

TEST(Failures, AnEarlierFaultComesBeforeTheCrashThatItLedTo) {
    Scene scene{3};
    for (const int32_t rank : {0, 1, 2}) scene.call(rank, allreduce(items(rank == 1 ? 1 : 2)), 1);
    scene.fail(1, Cause::crash, "SIGSEGV", 14);
    scene.process(1).ending = {EndKind::crashed, SIGSEGV};
    EXPECT_EQ(scene.findings(), "error count_mismatch 1 line 1");
}

TEST(Failures, AnExitByALibraryIsAFailureAndOneByTheProgramASkip) {
    const Site exit{.function = "exit", .module = "/lib/libc.so.6", .role = FrameRole::entry};
    const Site runtime{
        .function = "_gfortran_runtime_error", .module = "/lib/libgfortran.so.5", .role = FrameRole::inner};
    Scene scene = waiting_for_rank_1();
    scene.process(1).ending = {EndKind::exited, 2};
    scene.sample(1, Activity::computing, {exit, runtime, {"a.f90", 24}});
    EXPECT_EQ(scene.findings(), "error rank_failed 1 line 24");
    scene.sample(1, Activity::computing, {exit, {"a.f90", 24}});
    EXPECT_EQ(scene.findings(), "error missing_rank 1 line 2");
    EXPECT_TRUE(says(scene, "    a.f90:24\n"));
}

TEST(Failures, RanksThatFailAlikeShareAFinding) {
    Scene scene{3};
    for (const int32_t rank : {0, 1, 2}) {
        scene.now_ns[rank] = rank;
        scene.fail(rank, Cause::exception, rank == 2 ? "OSError" : "KeyError", 7);
    }
    EXPECT_EQ(scene.findings(), "error rank_failed 0-1 line 7; error rank_failed 2 line 7");
}

TEST(Failures, ARankThatWasKilledAloneIsNotBlamedOnItsPeers) {
    Scene scene = waiting_for_rank_1(torch_sum);
    scene.process(1).ending = {EndKind::killed};
    scene.process(1).last_seen_ns = second;
    for (const int32_t rank : {0, 2}) give_up(scene, rank, "Connection closed by peer");
    EXPECT_EQ(scene.findings(), "note died_in_call");
    EXPECT_TRUE(says(scene, "Only rank 1 had no chance")) << report_of(scene);
}

TEST(Failures, ARankThatFailsWhileTheJobIsBeingKilledIsNoSuspect) {
    Scene scene{2};
    scene.all(sum, 1);
    scene.process(0).ending = {EndKind::killed, SIGTERM};
    scene.process(0).last_seen_ns = scene.now_ns[0];
    scene.fail(1, Cause::exception, "ConnectionError", 7);
    scene.process(1).ending = {EndKind::exited, 1};
    EXPECT_EQ(scene.findings(), "note died_in_call");
}

TEST(Failures, ALeakComesBeforeTheAbortThatItCauses) {
    Scene scene{2};
    for (int copy = 0; copy < 150; ++copy) scene.comm("copy", {0, 1}, 8);
    EXPECT_EQ(scene.findings(), "warning comm_leak 0-1");
    scene.all(barrier, 1);
    scene.all({.op = Op::comm_dup}, 8, {.returns = false});
    scene.process(0).ending = scene.process(1).ending = {EndKind::aborted};
    EXPECT_EQ(scene.findings(), "error comm_leak 0-1");
}

TEST(Stalls, ARankInNoCallIsShownWithItsStack) {
    Scene scene = waiting_for_rank_1();
    EXPECT_EQ(scene.findings(), "warning stalled_rank 1 line 2");
    scene.process(1).host = "node07";
    scene.process(1).pid = 4242;
    scene.sample(1, Activity::lock, {{"data.py", 9, "Data.__getitem__"}, {"train.py", 12, "<module>"}});
    EXPECT_EQ(scene.findings(), "warning stalled_rank 1 line 9");
    EXPECT_TRUE(says(scene,
                     "  rank 1 (node07, pid 4242) is blocked on a lock, and has not moved in 3 samples:\n"
                     "    data.py:9 in Data.__getitem__\n    train.py:12 in <module>\n"))
        << report_of(scene);
}

TEST(Stalls, ARankThatSleepsInALoopIsSaidToWake) {
    Scene scene = waiting_for_rank_1();
    const ThreadStack main{
        .activity = Activity::sleeping, .stack = scene.stack({{"a.c", 20}}), .samples = 8, .ran = true};
    scene.process(1).snapshot = std::make_shared<const Snapshot>(Snapshot{second, {main}});
    EXPECT_TRUE(says(scene, "is sleeping, and has woken and slept again at this line for 8 samples:"))
        << report_of(scene);
}

TEST(Stalls, AThreadThatComputesComesBeforeOneThatWaitsForIt) {
    Scene scene = waiting_for_rank_1();
    const ThreadStack main{.activity = Activity::lock, .stack = scene.stack({{"a.c", 20}})};
    const ThreadStack worker{.thread = 1, .activity = Activity::computing, .stack = scene.stack({{"a.c", 25}})};
    scene.process(1).snapshot = std::make_shared<const Snapshot>(Snapshot{second, {main, worker}});
    EXPECT_EQ(scene.findings(), "warning stalled_rank 1 line 25");
}

TEST(Stalls, AShortWaitIsNone) {
    Scene scene = waiting_for_rank_1();
    for (const int32_t rank : {0, 1, 2}) scene.process(rank).last_seen_ns = second;
    EXPECT_EQ(scene.findings(), "");
}

TEST(Stalls, AChainOfWaitsLeadsToTheRankThatWaitsForNobody) {
    Scene scene{3};
    scene.call(0, sum, 2, {.returns = false});
    scene.wait(1, WaitKind::receive, 2);
    EXPECT_EQ(scene.findings(), "warning stalled_rank 2 line 2");
}

TEST(Stalls, ARankThatStartedTheCallAndThenStalledHoldsItUp) {
    Fingerprint started = sum;
    started.form = Form::nonblocking;
    Scene scene{2};
    scene.all(started, 2, {.returns = false});
    scene.process(0).waits.push_back(
        {.function = "Wait", .targets = {{.kind = WaitKind::collective, .comm = 0, .call = 0}}});
    EXPECT_EQ(scene.findings(), "warning stalled_rank 1 line 2");
}

TEST(Stalls, AWaitForSeveralCallsIsInTheOneThatLacksAMember) {
    Fingerprint started = sum;
    started.form = Form::nonblocking;
    Scene scene{3};
    const CommId pair = scene.comm("pair", {0, 1}, 1);
    for (const int32_t rank : {0, 1}) {
        scene.call(rank, started, 2, {.comm = pair, .returns = false});
        scene.call(rank, started, 3, {.returns = false});
        scene.process(rank).waits.push_back({.function = "Waitall",
                                             .targets = {{.kind = WaitKind::collective, .comm = pair, .call = 0},
                                                         {.kind = WaitKind::collective, .comm = 0, .call = 1}}});
    }
    EXPECT_EQ(scene.findings(), "warning stalled_rank 2 line 3");
}

TEST(Stalls, ARankThatPollsIsWaitingToo) {
    Scene scene{3};
    scene.call(0, sum, 2, {.returns = false});
    scene.sample(1, Activity::computing, {{.module = "/usr/lib/libmpi.so.40", .role = FrameRole::entry}, {"a.c", 5}});
    scene.sample(2, Activity::sleeping, {{"a.c", 6}});
    EXPECT_EQ(scene.findings(), "warning stalled_rank 2 line 6");
}

TEST(Stalls, TheLibrarysTimeOutMakesItAnError) {
    Scene scene = waiting_for_rank_1(torch_sum);
    scene.sample(1, Activity::lock, {{"a.c", 9}});
    for (const int32_t rank : {0, 2}) give_up(scene, rank, "Timed out waiting 30000ms");
    EXPECT_EQ(scene.findings(), "error stalled_rank 1 line 9");

    scene.now_ns[1] = 40 * second;
    const CallRef late = scene.call(1, torch_sum, 2);
    scene.process(1).details[late.index].error = CallError{ErrorClass::other, 0, "Connection closed by peer"};
    scene.process(1).ending = {EndKind::exited, 1};
    EXPECT_EQ(scene.findings(), "error stalled_rank 1 line 9");
}

TEST(Unwinding, CallsAfterATimeOutDoNotChangeTheVerdict) {
    Fingerprint torch_barrier = barrier;
    torch_barrier.api = Api::torch;
    Scene scene{2};
    scene.all(torch_sum, 1);
    scene.call(0, torch_barrier, 28, {.returns = false});
    scene.call(1, torch_sum, 2, {.returns = false});
    const std::string during_the_hang = scene.findings();
    EXPECT_EQ(during_the_hang, "error op_mismatch 0-1 line 28");
    for (const int32_t rank : {0, 1}) give_up(scene, rank, "Timed out waiting 30000ms");
    scene.call(1, torch_barrier, 50, {.returns = false});
    EXPECT_EQ(scene.findings(), during_the_hang);
}

TEST(Unwinding, ARankThatTimedOutHasNotRunOutOfCalls) {
    Fingerprint torch_barrier = barrier;
    torch_barrier.api = Api::torch;
    Scene scene{3};
    for (const int32_t rank : {0, 1, 2}) scene.call(rank, torch_barrier, rank == 0 ? 28 : 34);
    for (const int32_t rank : {0, 1, 2}) {
        scene.call(rank, rank == 0 ? torch_barrier : torch_sum, rank == 0 ? 34 : 35, {.returns = false});
    }
    EXPECT_EQ(scene.findings(), "error extra_call 0 line 28");
    for (const int32_t rank : {0, 1, 2}) give_up(scene, rank, "Timed out waiting 30000ms");
    EXPECT_EQ(scene.findings(), "error extra_call 0 line 28");
}

TEST(Unwinding, AnExceptionThatIsBeingHandledCountsOnlyWhereItsCallGoesAstray) {
    Scene alone = waiting_for_rank_1();
    alone.fail(1, Cause::exception, "KeyError", 7, true);
    alone.call(1, barrier, 99, {.returns = false});
    EXPECT_EQ(alone.findings(), "error rank_failed 1 line 7");

    Scene agreed{2};
    agreed.fail(1, Cause::exception, "KeyError", 7, true);
    agreed.call(0, sum, 20);
    agreed.call(1, sum, 24);
    EXPECT_EQ(agreed.findings(), "");
}

TEST(Outcome, AFailedOrKilledJobIsNeverFine) {
    Scene scene{2};
    scene.all(barrier, 1);
    EXPECT_EQ(job_outcome(scene.trace()), JobOutcome::running);
    scene.finish();
    EXPECT_EQ(job_outcome(scene.trace()), JobOutcome::succeeded);
    EXPECT_TRUE(says(scene, "No errors"));

    scene.process(0).ending = {EndKind::killed, SIGTERM};
    EXPECT_EQ(job_outcome(scene.trace()), JobOutcome::killed);
    EXPECT_TRUE(says(scene, "The job was killed") && !says(scene, "No errors")) << report_of(scene);

    scene.process(0).ending = {EndKind::exited, 3};
    EXPECT_EQ(scene.findings(), "");
    EXPECT_TRUE(says(scene, "The job failed") && !says(scene, "No errors")) << report_of(scene);
    EXPECT_NE(report_json(scene.trace(), analyse(scene.trace()), {}).find(R"("job": "failed")"), std::string::npos);
}

}  // namespace
}  // namespace lockstep::test
