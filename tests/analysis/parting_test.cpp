#include <gtest/gtest.h>

#include "analysis/report.hpp"
#include "analysis/scene.hpp"

namespace lockstep::test {
namespace {

const Fingerprint sum = allreduce(items(1));
const Fingerprint sum_of_ints = allreduce(items(1, Dtype::int32));

std::string report_of(Scene& scene) { return report_text(scene.trace(), analyse(scene.trace()), {}); }

// Rank 0 stays in its last call, and the others wait for its message.
void hang_on_rank_0(Scene& scene, int32_t line, const How& how = {.returns = false}) {
    scene.call(0, sum, line, how);
    for (int32_t rank = 1; rank < std::ssize(scene.now_ns); ++rank) scene.wait(rank, WaitKind::receive, 0);
}

TEST(Parting, AStrayCallThatMetTheNextOneIsTheCauseOfTheHang) {
    Scene scene{4};
    for (int round = 0; round < 3; ++round) scene.all(sum, 38, {.library_function = "VecDot"});
    scene.call(0, sum, 36, {.library_function = "VecNorm"});
    for (const int32_t rank : {1, 2, 3}) scene.call(rank, sum, 38, {.library_function = "VecDot"});
    hang_on_rank_0(scene, 38, {.returns = false, .library_function = "VecDot"});
    EXPECT_EQ(scene.findings(), "error extra_call 0 line 36");
    const std::string report = report_of(scene);
    EXPECT_NE(report.find("VecNorm, called from a.c:36"), std::string::npos) << report;
    EXPECT_NE(report.find("On ranks 1-3, it met VecDot at a.c:38."), std::string::npos) << report;
    EXPECT_NE(report.find("All ranks agreed up to #2."), std::string::npos) << report;
}

TEST(Parting, WithoutEarlierRoundsBothFunctionsOfALibraryAreNamed) {
    Scene scene{4};
    for (const int32_t rank : {0, 1, 2}) scene.call(rank, sum, 31, {.returns = false, .library_function = "H5Dwrite"});
    scene.call(3, {.op = Op::barrier}, 33, {.returns = false, .library_function = "H5Fclose"});
    const Finding finding = analyse(scene.trace()).findings.at(0);
    EXPECT_TRUE(
        finding.message.ends_with("Rank 3 may have called H5Fclose out of turn, or skipped H5Dwrite at a.c:31."))
        << finding.message;
    EXPECT_TRUE(finding.help.starts_with("H5Dwrite and H5Fclose are collective")) << finding.help;
}

TEST(Parting, RanksThatRunAheadOfTheHangDoNotHideTheStrayCall) {
    Scene scene{4};
    scene.all(sum, 14);
    for (const int32_t rank : {0, 1, 2, 3}) scene.call(rank, sum, rank == 0 ? 13 : 14);
    for (const int32_t rank : {0, 2, 3}) scene.call(rank, sum, 14, {.returns = false});
    scene.wait(1, WaitKind::receive, 0);
    EXPECT_EQ(scene.findings(), "error extra_call 0 line 13");
}

TEST(Parting, ThreeLookAlikesInARowAreNoSwap) {
    Scene scene{3};
    for (const int32_t rank : {0, 1, 2}) {
        if (rank == 0) scene.call(rank, sum, 35);
        scene.call(rank, sum, 38);
        scene.call(rank, sum_of_ints, 34, {.returns = rank != 0});
        if (rank != 0) scene.call(rank, sum_of_ints, 34, {.returns = false});
    }
    EXPECT_EQ(scene.findings(), "error extra_call 0 line 35");
}

TEST(Parting, TakingTurnsIsNotBlamedForALaterFault) {
    for (const int32_t ranks : {3, 4, 6}) {
        for (const Fingerprint& turn : {barrier, sum}) {
            for (const bool skips : {true, false}) {
                Scene scene{ranks};
                for (int32_t rank = 0; rank < ranks; ++rank) {
                    for (int32_t whose = 0; whose < ranks; ++whose) scene.call(rank, turn, whose == rank ? 12 : 14);
                    if (skips == (rank != 1)) scene.call(rank, allreduce(items(3)), 24);
                    scene.call(rank, bcast(items(1)), 25);
                }
                scene.finish();
                EXPECT_EQ(scene.findings(), skips ? "error missing_rank 1 line 24" : "error extra_call 1 line 24")
                    << ranks;
            }
        }
    }
}

TEST(Parting, TakingTurnsIsNotBlamedForAHangRightAfter) {
    for (const int32_t ranks : {2, 3, 4}) {
        Scene scene{ranks};
        for (int32_t rank = 0; rank < ranks; ++rank) {
            for (int32_t whose = 0; whose < ranks; ++whose) scene.call(rank, barrier, whose == rank ? 11 : 12);
            scene.call(rank, rank == 1 ? barrier : sum, rank == 1 ? 25 : 24, {.returns = false});
        }
        EXPECT_EQ(scene.findings(), ranks == 2 ? "error op_mismatch 0-1 line 24" : "error op_mismatch 1 line 25");
    }
}

TEST(Parting, AMasterAndItsWorkersMakeOneCallFromTwoFunctions) {
    Scene scene{3};
    for (const int32_t rank : {0, 1, 2}) {
        scene.call(rank, bcast(items(1)), rank == 0 ? 10 : 50);
        scene.call(rank, rank == 0 ? sum_of_ints : sum, rank == 0 ? 11 : 51, {.returns = false});
    }
    EXPECT_EQ(scene.findings(), "error dtype_mismatch 0 line 11");
}

TEST(Parting, InADeadlockOfTwoCommunicatorsTheLoopTellsWhoLeftIt) {
    Scene scene{2};
    const CommId file = scene.comm("file", {0, 1});
    for (int round = 0; round < 2; ++round) {
        scene.all(barrier, 13, {.comm = file});
        if (round == 0) scene.all(sum, 16, {.library_function = "H5Dwrite"});
    }
    scene.call(0, sum, 16, {.returns = false, .library_function = "H5Dwrite"});
    scene.call(1, barrier, 13, {.comm = file, .returns = false});
    EXPECT_EQ(scene.findings(), "error deadlock 1 line 16");
    EXPECT_NE(report_of(scene).find("so rank 1 probably skipped it"), std::string::npos) << report_of(scene);
}

TEST(Parting, CallersTellAWrappersCallsApart) {
    Scene scene{3};
    scene.all(sum, 5, {.caller_line = 20});
    for (const int32_t rank : {0, 1, 2}) scene.call(rank, sum, 5, {.caller_line = rank == 0 ? 19 : 20});
    hang_on_rank_0(scene, 5, {.returns = false, .caller_line = 20});
    EXPECT_EQ(scene.findings(), "error extra_call 0 line 5");
    EXPECT_NE(report_of(scene).find("a.c:5, from a.c:19"), std::string::npos);
}

TEST(Parting, AHangBeforeThePathsRejoinGoesBackToWhereTheyParted) {
    Scene scene{3};
    scene.all(sum, 1);
    for (const int32_t rank : {0, 1, 2}) scene.call(rank, sum, rank == 0 ? 20 : 40);
    hang_on_rank_0(scene, 21);
    EXPECT_EQ(scene.findings(), "error call_mismatch 0 line 20");
}

TEST(Parting, PathsThatPartedAndMetAgainAreNotBlamedForAHang) {
    Scene scene{3};
    for (int round = 0; round < 2; ++round) {
        for (const int32_t rank : {0, 1, 2}) scene.call(rank, sum, rank == 0 ? 20 : 22);
        if (round == 0) scene.all(barrier, 30);
    }
    hang_on_rank_0(scene, 40);
    EXPECT_EQ(scene.findings(), "error deadlock 0-2 line 40");
    EXPECT_EQ(report_of(scene).find("All ranks agreed"), std::string::npos);
}

TEST(Parting, ABarrierInEachBranchIsNotBlamedForAHang) {
    Scene scene{3};
    for (const int32_t rank : {0, 1, 2}) scene.call(rank, barrier, rank == 0 ? 20 : 22);
    hang_on_rank_0(scene, 40);
    EXPECT_EQ(scene.findings(), "error deadlock 0-2 line 40");
}

TEST(Parting, AMismatchGoesBackToWhereThePathsParted) {
    Scene scene{3};
    scene.all(sum, 1);
    for (const int32_t rank : {0, 1, 2}) scene.call(rank, sum, rank == 1 ? 20 : 40);
    for (const int32_t rank : {0, 1, 2})
        scene.call(rank, rank == 1 ? barrier : sum, rank == 1 ? 21 : 41, {.returns = false});
    EXPECT_EQ(scene.findings(), "error call_mismatch 1 line 20");
    EXPECT_NE(report_of(scene).find("All ranks agreed up to #0."), std::string::npos);
}

TEST(Parting, ARankThatEndsEarlyIsMissingFromWhereItsPathParted) {
    Scene scene{3};
    scene.all(barrier, 1);
    for (int round = 0; round < 3; ++round) {
        for (const int32_t rank : {0, 1, 2}) scene.call(rank, sum, rank == 2 ? 31 : 17);
    }
    for (const int32_t rank : {0, 1}) scene.call(rank, sum, 17, {.returns = false});
    scene.finish(2);
    EXPECT_EQ(scene.findings(), "error missing_rank 2 line 17");
    EXPECT_EQ(analyse(scene.trace()).findings.front().seq, 1);
}

TEST(Parting, ThroughALibraryTheLoopTellsAnExtraCallFromASkippedOne) {
    const auto verdict = [](const Fingerprint& call, int32_t line, const std::string& function) {
        Scene scene{2};
        for (int round = 0; round < 3; ++round) {
            scene.all(bcast(items(1)), 18, {.library_function = "forward"});
            scene.all(barrier, 19, {.library_function = "log"});
            if (round < 2) scene.all(sum, 20, {.library_function = "backward"});
        }
        scene.call(0, sum, 20, {.returns = false, .library_function = "backward"});
        scene.call(1, call, line, {.returns = false, .library_function = function});
        return scene.findings();
    };
    EXPECT_EQ(verdict(barrier, 19, "log"), "error extra_call 1 line 19");
    EXPECT_EQ(verdict(bcast(items(1)), 18, "forward"), "error missing_rank 1 line 20");
    EXPECT_EQ(verdict(barrier, 30, "evaluate"), "error op_mismatch 0-1 line 20");
}

TEST(Parting, DifferentCallsAreNoMismatchOfArguments) {
    for (const Fingerprint& other : {sum_of_ints, allreduce(items(7)), allreduce(items(1), ReduceOp::max)}) {
        Scene scene{3};
        for (const int32_t rank : {0, 1, 2})
            scene.call(rank, rank == 2 ? other : sum, rank == 2 ? 10 : 50, {.returns = false});
        EXPECT_EQ(scene.findings(), "error call_mismatch 2 line 10");
    }
}

TEST(Parting, OneLineMayMakeDifferentCallsThroughALibrary) {
    Scene scene{2};
    scene.call(0, sum_of_ints, 9, {.library_function = "evaluate"});
    scene.call(1, sum, 9, {.library_function = "training_step"});
    scene.finish();
    EXPECT_EQ(scene.findings(), "error call_mismatch 0-1 line 9");
}

TEST(Parting, TwoBranchesThatRejoinAreOneCall) {
    Scene scene{3};
    for (const int32_t rank : {0, 1, 2}) scene.call(rank, rank == 2 ? sum_of_ints : sum, rank == 2 ? 10 : 12);
    scene.finish();
    EXPECT_EQ(scene.findings(), "error dtype_mismatch 2 line 10");
}

TEST(Parting, TheRootsOwnBranchIsTheSameCall) {
    Scene scene{3};
    for (const int32_t rank : {0, 1, 2})
        scene.call(rank, bcast(items(rank == 0 ? 9 : 5)), rank == 0 ? 10 : 12, {.returns = false});
    EXPECT_EQ(scene.findings(), "error count_mismatch 0 line 10");
}

TEST(Parting, OnATieTheRankWhoseMessagesAreAwaitedIsTheStray) {
    Scene scene{4};
    scene.call(0, sum, 27, {.returns = false});
    scene.call(2, barrier, 31, {.returns = false});
    for (const int32_t rank : {1, 3}) scene.wait(rank, WaitKind::receive, 2);
    EXPECT_EQ(scene.findings(), "error op_mismatch 2 line 31");
}

TEST(Parting, OnTwoRanksOtherCallsFromTheSameLineDoNotMakeAnExtraOneSkipped) {
    Scene scene{2};
    for (int round = 0; round < 3; ++round) {
        scene.all(sum, 9);
        if (round == 1) scene.call(0, bcast(items(1)), 9);
        scene.all(barrier, 10);
    }
    scene.finish();
    EXPECT_EQ(scene.findings(), "error extra_call 0 line 9");
}

Scene taking_turns(int32_t ranks, int32_t in_first_party, const Fingerprint& call) {
    Scene scene{ranks};
    for (const bool first_turn : {true, false}) {
        for (int32_t rank = 0; rank < ranks; ++rank)
            scene.call(rank, call, (rank < in_first_party) == first_turn ? 1 : 2);
    }
    scene.finish();
    return scene;
}

TEST(Turns, TwoHelpersMayBeSwappedByABranchInTheirCaller) {
    Scene scene{3};
    for (const int32_t rank : {0, 1, 2}) {
        if (rank == 0) scene.call(rank, sum, 1, {.caller_line = 20});
        scene.call(rank, sum, 2, {.caller_line = 21});
        if (rank != 0) scene.call(rank, sum, 1, {.caller_line = 22});
    }
    scene.finish();
    EXPECT_EQ(scene.findings(), "warning site_mismatch 0 line 1");
}

TEST(Turns, OnlyAMinorityThatMovesDataHasSwappedItsCalls) {
    EXPECT_EQ(taking_turns(4, 1, sum).findings(), "warning site_mismatch 0 line 1");
    EXPECT_EQ(taking_turns(4, 2, sum).findings(), "note site_mismatch 0-3 line 1");
    for (const Fingerprint& call : {barrier, Fingerprint{.op = Op::comm_split}, allreduce(items(0))})
        EXPECT_EQ(taking_turns(4, 1, call).findings(), "");
}

}  // namespace
}  // namespace lockstep::test
