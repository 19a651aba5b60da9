#include <gtest/gtest.h>

#include <csignal>

#include "analysis/report.hpp"
#include "analysis/scene.hpp"

namespace lockstep::test {
namespace {

// A lane per rank, and a character per call. Digits are look-alike all-reduces, each from the line of its number. B is
// a broadcast from line 10, R a barrier from line 11 and G an all-gather from line 12. A lane ends with MPI_Finalize,
// unless "!" says that its last call hangs.
Scene play(const std::vector<std::string>& lanes) {
    Scene scene{static_cast<int32_t>(lanes.size())};
    for (int32_t rank = 0; rank < std::ssize(lanes); ++rank) {
        const std::string& lane = lanes[rank];
        for (size_t at = 0; at < lane.size() && lane[at] != '!'; ++at) {
            const How how{.returns = lane[at + 1] != '!'};
            if (lane[at] == 'B') scene.call(rank, bcast(items(1)), 10, how);
            if (lane[at] == 'R') scene.call(rank, barrier, 11, how);
            if (lane[at] == 'G') scene.call(rank, exchange(Op::allgather, items(1), items(1)), 12, how);
            if (lane[at] <= '9') scene.call(rank, allreduce(items(1)), lane[at] - '0', how);
        }
        if (!lane.ends_with('!')) scene.finish(rank);
    }
    return scene;
}

std::string findings_of(const std::vector<std::string>& lanes) { return play(lanes).findings(); }

std::string times(int count, const std::string& calls) {
    std::string lane;
    while (count-- > 0) lane += calls;
    return lane;
}

TEST(Order, RanksMayReachOneCallFromDifferentLines) {
    EXPECT_EQ(findings_of({"1B1B", "2B2B", "2B2B"}), "");
    EXPECT_EQ(findings_of({"1222", "2122", "2212", "2221"}), "");
}

TEST(Order, ASkippedCallIsBlamedAndNotTheMismatchesAfterIt) {
    EXPECT_EQ(findings_of({"B1RB1RB1R", "B1RBRB1R", "B1RB1RB1R"}), "error missing_rank 1 line 1");
    EXPECT_EQ(findings_of({"B1R!", "BR!", "B1R!"}), "error missing_rank 1 line 1");
}

TEST(Order, AnExtraCallIsBlamed) {
    EXPECT_EQ(findings_of({"1RB1R1R", "1R1R1R", "1R1R1R"}), "error extra_call 0 line 10");
    EXPECT_EQ(findings_of({"1R", "1R" + times(200, "B"), "1R"}), "error extra_call 1 line 10");
    EXPECT_EQ(findings_of({"1R", "1" + times(200, "B") + "R", "1R"}), "error extra_call 1 line 10");
}

TEST(Order, OnTwoRanksTheLoopTellsSkippedFromExtra) {
    EXPECT_EQ(findings_of({"B1B1B1", "B11B1"}), "error missing_rank 1 line 10");
    EXPECT_EQ(findings_of({"1RB1R1R", "1R1R1R"}), "error extra_call 0 line 10");
    EXPECT_EQ(findings_of({"1111", "111"}), "error missing_rank 1 line 1");
    EXPECT_EQ(findings_of({"1BR", "1R"}), "error extra_call 0-1 line 10");
}

TEST(Order, AmongLookAlikeCallsTheSitesTellWhichWasSkipped) {
    Scene scene = play({times(500, "123"), times(2, "123") + "13" + times(497, "123")});
    EXPECT_EQ(scene.findings(), "error missing_rank 1 line 2");
    EXPECT_EQ(analyse(scene.trace()).findings.front().seq, 7);
    EXPECT_EQ(findings_of({"12R12!", "12R2R!", "12R12!"}), "error missing_rank 1 line 1");
    EXPECT_EQ(findings_of({"121212", "1231212"}), "error extra_call 1 line 3");
}

TEST(Order, ACallSkippedInEveryRoundIsOneFinding) {
    Scene scene = play({times(50, "12R"), times(50, "2R"), times(50, "12R")});
    EXPECT_EQ(scene.findings(), "error missing_rank 1 line 1");
    EXPECT_EQ(analyse(scene.trace()).findings.front().repeats, 49);
}

TEST(Order, ALongStretchThatOneRankSkipsIsOneFinding) {
    for (const int skipped : {64, 65, 1000, 10'000}) {
        // The later skip keeps the lanes' ends from telling the length of the first.
        const std::string whole = times(10, "1R") + times(skipped, "B") + times(20, "1R") + "G" + times(50, "1R");
        EXPECT_EQ(findings_of({whole, whole, times(80, "1R")}), "error missing_rank 2 line 10") << skipped;
    }
}

TEST(Order, WhereTheEndsAreFarAwayTheLoopTellsWhoSkipped) {
    const std::string rest = times(10'000, "1R");
    EXPECT_EQ(findings_of({"1R1RR" + rest, "1R1R1R" + rest}), "error missing_rank 0 line 1");
    EXPECT_EQ(findings_of({"1R1R1R" + rest, "1R1RR" + rest}), "error missing_rank 1 line 1");
}

TEST(Order, ASkipAmongLookAlikesIsNamedHoweverLateItShows) {
    Scene scene = play({times(20'000, "123"), times(2, "123") + "13" + times(19'997, "123"), times(20'000, "123")});
    EXPECT_EQ(scene.findings(), "error missing_rank 1 line 2");
    EXPECT_EQ(analyse(scene.trace()).findings.front().seq, 7);
}

TEST(Order, AFaultThatKeepsRecurringIsCountedAndHidesNoOther) {
    Scene scene{2};
    for (int32_t rank = 0; rank < 2; ++rank) {
        for (int64_t step = 1; step <= 3000; ++step)
            scene.call(rank, bcast(items(step, rank == 0 ? Dtype::int32 : Dtype::float32)), 1);
        scene.call(rank, allreduce(items(1), rank == 0 ? ReduceOp::sum : ReduceOp::max), 2);
    }
    scene.finish();
    EXPECT_EQ(scene.findings(), "error dtype_mismatch 0-1 line 1; error reduce_op_mismatch 0-1 line 2");
    EXPECT_EQ(analyse(scene.trace()).findings.front().repeats, 2999);
}

TEST(Order, LaterCallsLineUpAgain) {
    Scene scene = play({"B1R", "BR", "B1R"});
    const Alignment alignment = analyse(scene.trace()).alignments.front();
    EXPECT_EQ(alignment.columns(), 4U);
    EXPECT_FALSE(alignment.call_at(scene.trace(), 1, 1));
    EXPECT_EQ(alignment.column_of(scene.trace(), {1, 1}), 2U);
}

TEST(Order, SwappedOrReplacedCallsAreAnOperationMismatch) {
    EXPECT_EQ(findings_of({"B1B1B1", "B11BB1", "B1B1B1"}), "error op_mismatch 1 line 1");
    EXPECT_EQ(findings_of({"1111", "1B11", "1111"}), "error op_mismatch 1 line 10");
    EXPECT_EQ(findings_of({"1R!", "1G!"}), "error op_mismatch 0-1 line 11");
}

TEST(Order, SwappedCallsOfOneOperationAreAnOperationMismatchToo) {
    Scene scene{3};
    for (int32_t rank = 0; rank < 3; ++rank) {
        for (const int32_t line : rank == 1 ? std::vector{2, 1} : std::vector{1, 2})
            scene.call(rank, allreduce(items(line)), line);
    }
    scene.finish();
    EXPECT_EQ(scene.findings(), "error op_mismatch 1 line 2");
}

TEST(Order, SwappedLookAlikesAreAWarning) {
    EXPECT_EQ(findings_of({"12R", "21R", "12R"}), "warning site_mismatch 1 line 2");
    EXPECT_EQ(findings_of({"123", "312", "123"}), "warning site_mismatch 1 line 3");
}

TEST(Order, RotatingLinesAreNotMistakenForTheCauseOfAMismatch) {
    Scene scene{3};
    for (int32_t round = 0; round < 9; ++round) {
        for (int32_t rank = 0; rank < 3; ++rank) scene.call(rank, allreduce(items(1)), round % 3 == rank ? 1 : 2);
    }
    for (int32_t rank = 0; rank < 3; ++rank) scene.call(rank, allreduce(items(rank == 2 ? 5 : 4)), 3);
    scene.finish();
    EXPECT_EQ(scene.findings(), "error count_mismatch 2 line 3");
}

TEST(Order, ALateRankHasSkippedNothing) {
    Scene scene{2};
    scene.all(barrier, 1);
    scene.call(0, barrier, 2, {.returns = false});
    scene.process(0).last_seen_ns = scene.process(1).last_seen_ns = second;
    EXPECT_EQ(scene.findings(), "");
    scene.process(0).ending = scene.process(1).ending = {EndKind::killed};
    EXPECT_EQ(scene.findings(), "note died_in_call");
    scene.process(1).ending = {EndKind::exited, 1};
    EXPECT_EQ(scene.findings(), "error missing_rank 1 line 2");
}

TEST(Order, DroppedHistoryIsNoMissingCall) {
    Scene scene{2};
    for (int32_t rank = 0; rank < 2; ++rank) {
        scene.first_seq = 100 + 3 * rank;
        for (auto seq = static_cast<int32_t>(scene.first_seq); seq < 110; ++seq)
            scene.call(rank, allreduce(items(seq)), 1);
        scene.process(rank).gaps.push_back({GapKind::history_dropped, "Dropped."});
        scene.process(rank).losses = {0};
    }
    scene.finish();
    EXPECT_EQ(scene.findings(), "warning coverage_gap");
}

TEST(Order, UntracedCallsAreAGapAndNoVerdict) {
    Scene scene = play({"1B1", "11", "1B1"});
    scene.process(1).gaps.push_back({GapKind::untraced, "Not traced."});
    EXPECT_EQ(scene.findings(), "warning coverage_gap");
}

TEST(Causes, IndependentFaultsAreAllShown) {
    Scene scene{4};
    const CommId low = scene.comm("low", {0, 1}), high = scene.comm("high", {2, 3});
    for (int32_t rank = 0; rank < 4; ++rank) {
        scene.call(rank, allreduce(items(1 + rank % 2)), 1, {.comm = rank < 2 ? low : high});
        scene.call(rank, allreduce(items(1), rank == 3 ? ReduceOp::min : ReduceOp::sum), 2);
    }
    scene.finish();
    EXPECT_EQ(scene.findings(),
              "error count_mismatch 0-1 line 1; error count_mismatch 2-3 line 1; error reduce_op_mismatch 3 line 2");
}

TEST(Causes, AnotherRanksSkipOnAnotherCommunicatorIsAFaultOfItsOwn) {
    Scene scene{3};
    const CommId other = scene.comm("other", {0, 1, 2});
    scene.call(0, bcast(items(1)), 1);
    scene.all(barrier, 2);
    for (const int32_t rank : {0, 1}) scene.call(rank, bcast(items(1)), 3, {.comm = other});
    scene.all(barrier, 4, {.comm = other});
    scene.finish();
    EXPECT_EQ(scene.findings(), "error extra_call 0 line 1; error missing_rank 2 line 3");
}

TEST(Causes, AnAbortAndTheWaitForItFoldIntoTheMismatch) {
    Scene scene{3};
    const CommId pair = scene.comm("pair", {0, 1});
    scene.call(0, allreduce(items(2)), 1, {.comm = pair});
    scene.call(1, allreduce(items(1)), 1, {.comm = pair, .returns = false});
    scene.process(1).ending = {EndKind::aborted};
    for (const int32_t rank : {0, 2}) scene.call(rank, barrier, 2, {.returns = false});
    EXPECT_EQ(scene.findings(), "error count_mismatch 0-1 line 1");
    const Analysis analysis = analyse(scene.trace());
    EXPECT_EQ(report_text(scene.trace(), analysis, {}).find("died in"), std::string::npos);
    EXPECT_NE(report_text(scene.trace(), analysis, {.all = true}).find("died in"), std::string::npos);
}

TEST(Causes, RanksThatLoseACrashedPeerAreNoSuspects) {
    Scene scene = play({"1!", "1!", "1!", "1!"});
    scene.process(0).ending = {EndKind::crashed, SIGABRT};
    scene.process(1).ending = scene.process(2).ending = {EndKind::killed};
    scene.process(3).ending = {EndKind::aborted};
    scene.process(3).details[0].error = CallError{ErrorClass::other, 15, "Shared memory error"};
    const auto message = [&] { return analyse(scene.trace()).findings.at(0).message; };
    EXPECT_EQ(scene.findings(), "error died_in_call 0,3 line 1");
    EXPECT_TRUE(message().starts_with("Rank 3 aborted and rank 0 crashed with SIGABRT inside the call.")) << message();

    scene.process(1).ending = {EndKind::crashed, SIGSEGV};
    EXPECT_EQ(scene.findings(), "error died_in_call 1 line 1");
    EXPECT_EQ(message(), "Rank 1 crashed with SIGSEGV inside the call. The arguments agree on all ranks.");
    EXPECT_NE(report_text(scene.trace(), analyse(scene.trace()), {}).find("ank 3 then aborted"), std::string::npos);
}

TEST(Report, CallersAreTheFramesAboveTheSite) {
    Scene scene = play({"1R!", "1G!"});
    Trace& trace = scene.trace();
    const auto library = static_cast<SiteId>(trace.sites.size());
    trace.sites.insert(trace.sites.end(), {{"library.py", 5}, {"caller.py", 6}});
    CallContext& context = scene.process(0).contexts.back();
    trace.stacks.push_back({library, context.site, library + 1});
    context.stack = 0;
    EXPECT_NE(report_text(trace, analyse(trace), {}).find("a.c:11, from caller.py:6\n"), std::string::npos);
}

TEST(Report, UsersTextCannotControlTheTerminal) {
    Scene scene = play({"1R!", "1G!"});
    scene.trace().comms.front().name = "\033[2J%s";
    const Analysis analysis = analyse(scene.trace());
    const std::string plain = report_text(scene.trace(), analysis, {.trace_path = "a b.db"});
    EXPECT_EQ(plain.find('\033'), std::string::npos);
    EXPECT_NE(plain.find("on \\x1b[2J%s"), std::string::npos);
    EXPECT_NE(plain.find("lockstep view 'a b.db'"), std::string::npos);
    EXPECT_TRUE(report_text(scene.trace(), analysis, {.colour = true}).starts_with("\033[1;31merror:"));
}

}  // namespace
}  // namespace lockstep::test
