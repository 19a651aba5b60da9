#include <gtest/gtest.h>

#include "analysis/inquiry.hpp"
#include "analysis/scene.hpp"
#include "analysis/statistics.hpp"

namespace lockstep::test {
namespace {

TEST(Hangs, ACycleAcrossCommunicatorsIsADeadlock) {
    Scene scene{3};
    scene.call(0, barrier, 1, {.comm = scene.comm("pair", {0, 1}), .returns = false});
    for (const int32_t rank : {1, 2}) scene.call(rank, barrier, 2, {.returns = false});
    EXPECT_EQ(scene.findings(), "error deadlock 0-1 line 1");
    EXPECT_TRUE(analyse(scene.trace()).waits[2].stuck);
}

TEST(Hangs, TheOneRankThatIsElsewhereIsTheSuspect) {
    Scene scene{3};
    scene.call(1, barrier, 1, {.comm = scene.comm("copy", {0, 1, 2}), .returns = false});
    for (const int32_t rank : {0, 2}) scene.call(rank, barrier, 2, {.returns = false});
    EXPECT_EQ(scene.findings(), "error deadlock 1 line 2");
}

TEST(Hangs, WaitingForARankThatComputesIsNoDeadlock) {
    Scene scene{3};
    scene.call(0, barrier, 1, {.returns = false});
    scene.wait(1, WaitKind::receive, 2);
    EXPECT_EQ(scene.findings(), "warning stalled_rank 2 line 1");
    const WaitGraph waits = analyse(scene.trace()).waits;
    EXPECT_EQ(waits[0].waits_for, (std::vector<ProcessId>{1, 2}));
    EXPECT_FALSE(waits[0].stuck);
}

TEST(Hangs, AnySourceNeedsOnlyOneRankThatCanStillSend) {
    Scene scene{3};
    scene.wait(0, WaitKind::receive, unknown_rank);
    scene.call(1, barrier, 1, {.returns = false});
    EXPECT_EQ(scene.findings(), "warning stalled_rank 2 line 1");
    scene.call(2, barrier, 1, {.returns = false});
    EXPECT_EQ(scene.findings(), "error deadlock 0 line 1");
}

TEST(Hangs, ASendAndItsReceiveAreBusyAndTwoSendsAreStuck) {
    for (const WaitKind other : {WaitKind::receive, WaitKind::send}) {
        Scene scene{2};
        scene.wait(0, WaitKind::send, 1);
        scene.wait(1, other, 0);
        EXPECT_EQ(scene.findings(), other == WaitKind::send ? "error deadlock 0-1" : "");
    }
}

TEST(Hangs, ALongRingIsNotToldToItsEnd) {
    for (const int32_t size : {6, 7}) {
        Scene scene{size};
        for (int32_t rank = 0; rank < size; ++rank) scene.wait(rank, WaitKind::receive, (rank + 1) % size);
        EXPECT_EQ(analyse(scene.trace()).findings.at(0).message.ends_with("; and so on."), size == 7);
    }
}

TEST(Hangs, WaitsThatDidNotLastTogetherProveNothing) {
    Scene scene{2};
    scene.wait(0, WaitKind::receive, 1);
    scene.process(0).last_seen_ns = 5 * second;
    scene.now_ns[1] = 6 * second;
    scene.call(1, barrier, 1, {.returns = false});
    EXPECT_EQ(scene.findings(), "");
}

TEST(Hangs, ACrossedOrderThatGotThroughIsAWarning) {
    for (const Form form : {Form::blocking, Form::nonblocking}) {
        Scene scene{2};
        const CommId comms[] = {scene.comm("one", {0, 1}), scene.comm("other", {0, 1})};
        Fingerprint call = bcast(items(1));
        call.form = form;
        for (int32_t turn = 0; turn < 4; ++turn) scene.call(turn / 2, call, 1, {.comm = comms[(turn + turn / 2) % 2]});
        scene.finish();
        EXPECT_EQ(scene.findings(), form == Form::blocking ? "warning possible_deadlock 0-1 line 1" : "");
    }
}

TEST(Fates, EachProcessHasOne) {
    const std::pair<Ending, Fate> expected[] = {
        {{EndKind::exited, 0}, Fate::finished}, {{EndKind::exited, 3}, Fate::failed},
        {{EndKind::aborted, 0}, Fate::died},    {{EndKind::crashed, 11}, Fate::died},
        {{EndKind::killed, 9}, Fate::killed},   {{EndKind::guard}, Fate::stopped},
        {{EndKind::unknown}, Fate::unknown},    {{EndKind::running}, Fate::waiting}};
    for (const auto& [ending, fate] : expected) {
        Scene scene{2};
        scene.call(0, barrier, 1, {.returns = false});
        scene.process(0).ending = ending;
        const WaitGraph waits = analyse(scene.trace()).waits;
        EXPECT_EQ(waits[0].fate, fate) << ending_text(ending);
        EXPECT_EQ(waits[1].fate, Fate::running);
    }
}

TEST(Cases, HoldNoSentencesUntilTheVerdict) {
    Scene scene{3};
    for (int32_t rank = 0; rank < 3; ++rank) scene.call(rank, bcast(items(1), rank / 2), 1);
    const CheckerState state;
    Inquiry inquiry{scene.trace(), state};
    const std::vector<Case> cases = inquiry.check_calls().take();
    ASSERT_EQ(cases.size(), 1U);
    EXPECT_EQ(cases[0].finding.title + cases[0].finding.message + cases[0].finding.help, "");
    EXPECT_TRUE(cases[0].finding.groups.empty());
    const Finding finding = analyse(scene.trace()).findings.at(0);
    EXPECT_EQ(finding.title, "root mismatch in Bcast #0 on world");
    EXPECT_EQ(finding.groups.size(), 2U);
}

TEST(Cases, OneRulesOutAnotherWhicheverIsOpenedFirst) {
    Scene scene{1};
    const CheckerState state;
    const Inquiry inquiry{scene.trace(), state};
    const auto survives = [&](Unless unless, Charge other, bool other_comes_first) {
        Casebook book{inquiry.evidence()};
        Case found = case_of_run({Kind::straggler}, Straggler{});
        found.unless = unless;
        if (other_comes_first) book.add(case_of_run(other, {}));
        book.add(found);
        if (!other_comes_first) book.add(case_of_run(other, {}));
        return book.take().size() == 2;
    };
    for (const bool first : {true, false}) {
        EXPECT_FALSE(survives({.error = true}, {Kind::deadlock}, first));
        EXPECT_TRUE(survives({.error = true}, {Kind::thread_race}, first));
        EXPECT_FALSE(survives({.error_in_a_call = true}, {Kind::root_mismatch}, first));
        EXPECT_TRUE(survives({.error_in_a_call = true}, {Kind::deadlock}, first));
        EXPECT_FALSE(survives({.broken_order = true}, {Kind::missing_rank, Severity::warning}, first));
        EXPECT_TRUE(survives({.broken_order = true}, {Kind::root_mismatch}, first));
    }
}

TEST(Leaks, ARequestMustBeCompleteByFinalize) {
    Scene scene{2};
    const Fingerprint start{.op = Op::barrier, .form = Form::nonblocking};
    scene.call(0, start, 1);
    scene.call(1, start, 1, {.returns = false});
    EXPECT_EQ(scene.findings(), "");
    scene.finish();
    EXPECT_EQ(scene.findings(), "error request_leak 1 line 1");
}

TEST(Leaks, OverAHundredLiveCommunicatorsFromOneLine) {
    Scene scene{1};
    for (int made = 0; made < 100; ++made) scene.comm("copy", {0}, 7);
    scene.all({.op = Op::comm_free}, 8, {.comm = scene.comm("freed", {0}, 7)});
    EXPECT_EQ(scene.findings(), "");
    scene.comm("copy", {0}, 7);
    EXPECT_EQ(scene.findings(), "warning comm_leak 0");
}

TEST(Threads, CallsThatOverlapOnOneCommunicatorRace) {
    for (const int64_t duration_ns : {10, 5000}) {
        Scene scene{1};
        scene.call(0, barrier, 1, {.thread = 1, .duration_ns = duration_ns});
        scene.call(0, barrier, 2, {.thread = 2});
        EXPECT_EQ(scene.findings(), duration_ns == 10 ? "" : "warning thread_race 0 line 2");
    }
}

TEST(Threads, TurnsMustComeInOneOrderButAnyThreadMayCall) {
    const auto findings_with = [](const std::vector<uint32_t>& threads_of_rank_1) {
        Scene scene{3};
        for (int32_t rank = 0; rank < 3; ++rank) {
            for (const uint32_t thread : rank == 1 ? threads_of_rank_1 : std::vector<uint32_t>{1, 2})
                scene.call(rank, barrier, 1, {.thread = thread});
        }
        return scene.findings();
    };
    EXPECT_EQ(findings_with({2, 1}), "warning thread_race 1 line 1");
    EXPECT_EQ(findings_with({1, 2}), "");
    EXPECT_EQ(findings_with({3, 1}), "");
}

TEST(Threads, PyTorchRunsCallbacksOnWhicheverThreadIsFree) {
    Scene scene{3};
    Fingerprint call = barrier;
    call.api = Api::torch;
    for (int32_t rank = 0; rank < 3; ++rank) {
        for (const uint32_t thread : rank == 1 ? std::vector<uint32_t>{2, 1} : std::vector<uint32_t>{1, 2})
            scene.call(rank, call, 1, {.thread = thread});
    }
    EXPECT_EQ(scene.findings(), "");
}

TEST(Payloads, AReceiverMustGetWhatWasSent) {
    for (const uint64_t checksum : {5, 6}) {
        Scene scene{3};
        scene.payload(scene.call(0, bcast(items(1)), 1)).sent = {5};
        scene.payload(scene.call(1, bcast(items(1)), 1)).received = {5};
        scene.payload(scene.call(2, bcast(items(1)), 1)).received = {checksum};
        EXPECT_EQ(scene.findings(), checksum == 5 ? "" : "error payload_mismatch 2 line 1");
    }
}

TEST(Payloads, ResultsMayDifferOnlyInFloatingPoint) {
    for (const Dtype dtype : {Dtype::int32, Dtype::float32}) {
        Scene scene{3};
        for (int32_t rank = 0; rank < 3; ++rank)
            scene.payload(scene.call(rank, allreduce(items(1, dtype)), 1)).received = {rank == 1 ? 7U : 8U};
        EXPECT_EQ(scene.findings(),
                  std::string{dtype == Dtype::int32 ? "error" : "note"} + " payload_mismatch 1 line 1");
    }
}

TEST(Payloads, OnlyTheFirstNanIsNamedAndInfinityUnderMinIsFine) {
    Scene scene{2};
    for (int32_t rank = 0; rank < 2; ++rank) {
        scene.payload(scene.call(rank, allreduce(items(1), ReduceOp::min), 1)).input_has_infinity = true;
        scene.payload(scene.call(rank, allreduce(items(1)), 2)).input_has_nan = rank == 1;
        scene.payload(scene.call(rank, allreduce(items(1)), 3)).input_has_nan = true;
    }
    EXPECT_EQ(scene.findings(), "warning non_finite 1 line 2");
}

TEST(Payloads, AFailureSoonAfterANanPointsToIt) {
    for (const int calls_between : {1, 100}) {
        Scene scene{3};
        for (int32_t rank = 0; rank < 3; ++rank)
            scene.payload(scene.call(rank, allreduce(items(1)), 2)).input_has_nan = rank == 2;
        for (int call = 0; call < calls_between; ++call) scene.all(barrier, 3);
        scene.fail(0, Failure::Cause::exception, "Diverged", 4);
        const Finding failure = analyse(scene.trace()).findings.at(0);
        EXPECT_EQ(failure.title, std::string{"rank 0 failed with Diverged at a.c:4"} +
                                     (calls_between == 1 ? ", soon after a NaN from rank 2" : ""));
        EXPECT_EQ(failure.help.find("rank 2") != std::string::npos, calls_between == 1);
    }
}

TEST(Membership, OnlyPyTorchAllowsACallFromOutside) {
    for (const Api api : {Api::mpi, Api::torch}) {
        Scene scene{3};
        Fingerprint call = allreduce(items(1));
        call.api = api;
        const CommId group = scene.comm("group", {0, 2});
        scene.all(call, 1, {.comm = group});
        scene.call(1, call, 1, {.comm = no_id});
        EXPECT_EQ(scene.findings(), std::string{api == Api::mpi ? "error" : "warning"} + " not_member 1 line 1");
        EXPECT_EQ(analyse(scene.trace()).findings.front().comm, group);
    }
}

// Rank 2 comes `delay_ns` late to each barrier, and rank 1's clock is `skew_ns` ahead.
Scene barriers(int64_t delay_ns, int64_t skew_ns) {
    Scene scene{3};
    scene.process(1).clock = 1;
    for (int64_t round = 0; round < 20; ++round) {
        for (int32_t rank = 0; rank < 3; ++rank) {
            // In the first round nobody is late, which pins the clocks down.
            const int64_t late_ns = round == 0 ? 0 : delay_ns;
            scene.now_ns[rank] = round * second + (rank == 1 ? skew_ns : 0) + (rank == 2 ? late_ns : 0);
            scene.call(rank, barrier, 1, {.duration_ns = 10'000 + (rank == 2 ? 0 : late_ns)});
        }
    }
    scene.finish();
    return scene;
}

TEST(Statistics, TheLateRankIsNamedAndNotTheOneWhoseClockIsAhead) {
    Scene scene = barriers(second / 2, 100 * second);
    EXPECT_EQ(scene.findings(), "note straggler 2");
    const Analysis analysis = analyse(scene.trace());
    EXPECT_NEAR(analysis.clocks[1].offset_ns, -100 * second, analysis.clocks[1].error_ns);
    EXPECT_LE(analysis.clocks[1].error_ns, 10'001);
    const Statistics statistics = compute_statistics(scene.trace(), analysis);
    EXPECT_EQ(statistics.ranks[2].last_arrivals, 19);
    EXPECT_NEAR(statistics.ranks[2].caused_ns, 9'500'000'000, 1'000'000);
    EXPECT_EQ(statistics.ranks[1].caused_ns, 0);
}

TEST(Statistics, NoWaitSmallerThanTheClockErrorIsClaimed) {
    Scene scene = barriers(5'000, 100 * second);
    const Statistics statistics = compute_statistics(scene.trace(), analyse(scene.trace()));
    EXPECT_EQ(statistics.ranks[1].waiting_ns, 0);
    EXPECT_GT(statistics.ranks[0].waiting_ns, 0);
}

}  // namespace
}  // namespace lockstep::test
