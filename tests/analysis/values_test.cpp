// NaNs and replicas. checker_test.cpp shows that rounds change nothing.
#include <gtest/gtest.h>

#include <functional>

#include "analysis/scene.hpp"

namespace lockstep::test {
namespace {

Fingerprint gradients(std::vector<std::string> parameters) {
    Fingerprint call = allreduce(items(4));
    call.subject = std::make_shared<const Subject>(Subject{.parameters = std::move(parameters)});
    return call;
}

void start_step(Scene& scene, int32_t rank, int64_t step) {
    scene.process(rank).step_runs.push_back({scene.process(rank).calls.size(), step});
}

// Each turn of the loop makes a call from lines 1, 2 and 3.
Scene loop(int turns, const std::function<bool(int32_t rank, int turn, int32_t line)>& has_nan) {
    Scene scene{3};
    for (int turn = 0; turn < turns; ++turn) {
        for (int32_t line = 1; line <= 3; ++line) {
            for (int32_t rank = 0; rank < 3; ++rank)
                scene.payload(scene.call(rank, allreduce(items(1)), line)).input_has_nan = has_nan(rank, turn, line);
        }
    }
    return scene;
}

TEST(NonFinite, ANanThatSpreadsRoundTheLoopIsOneEpisode) {
    Scene scene = loop(20, [](int32_t rank, int turn, int32_t line) {
        return turn > 6 || (turn == 6 && line > 1) || (turn == 5 && line == 2 && rank == 1);
    });
    EXPECT_EQ(scene.findings(), "warning non_finite 1 line 2");
}

TEST(NonFinite, EachEpisodeIsAFinding) {
    Scene scene = loop(20, [](int32_t rank, int turn, int32_t line) {
        return line >= 2 && ((rank == 1 && (turn == 2 || turn == 4)) || (rank == 2 && turn >= 15));
    });
    EXPECT_EQ(scene.findings(),
              "warning non_finite 1 line 2; warning non_finite 1 line 2; warning non_finite 2 line 2");
}

TEST(NonFinite, ALastingNanHidesNoLaterOneElsewhere) {
    Scene scene = loop(20, [](int32_t rank, int turn, int32_t line) {
        return (rank == 0 && line == 3) || (rank == 2 && line == 1 && turn == 12);
    });
    EXPECT_EQ(scene.findings(), "warning non_finite 0 line 3; warning non_finite 2 line 1");
}

TEST(NonFinite, ManyEpisodesAtOnePlaceAreCounted) {
    Scene scene =
        loop(100, [](int32_t rank, int turn, int32_t line) { return line == 1 && turn % 2 == 0 && rank == turn % 3; });
    const std::vector<Finding> findings = analyse(scene.trace()).findings;
    ASSERT_EQ(findings.size(), 8U);
    EXPECT_EQ(findings.back().repeats, 42);
}

TEST(NonFinite, ARankThatPassesOnWhatItGotOnAnotherCommIsNoSuspect) {
    Scene scene{3};
    const CommId first = scene.comm("first", {0, 1}), second = scene.comm("second", {1, 2});
    for (int turn = 0; turn < 10; ++turn) {
        for (const int32_t rank : {0, 1}) {
            scene.payload(scene.call(rank, allreduce(items(1)), 1, {.comm = first})).input_has_nan =
                turn == 5 && rank == 0;
        }
        for (const int32_t rank : {1, 2}) {
            scene.payload(scene.call(rank, allreduce(items(1)), 2, {.comm = second})).input_has_nan =
                turn == 5 && rank == 1;
        }
    }
    EXPECT_EQ(scene.findings(), "warning non_finite 0 line 1");
}

TEST(NonFinite, OneLineThatReducesEachGradientHasOneEpisode) {
    Scene scene{2};
    for (int32_t rank = 0; rank < 2; ++rank) {
        for (int step = 0; step < 9; ++step) {
            start_step(scene, rank, step);
            for (int gradient = 0; gradient < 6; ++gradient)
                scene.payload(scene.call(rank, allreduce(items(1)), 1)).input_has_nan = step >= 3 && gradient % 3 == 1;
        }
    }
    EXPECT_EQ(scene.findings(), "warning non_finite 0-1 line 1");
}

TEST(NonFinite, AnInfinityMattersOnlyInASum) {
    const Fingerprint harmless[] = {allreduce(items(1), ReduceOp::min), allreduce(items(1), ReduceOp::max),
                                    exchange(Op::allgather, items(1), items(1)), bcast(items(1))};
    Scene scene{2};
    for (int32_t rank = 0; rank < 2; ++rank) {
        for (const Fingerprint& call : harmless) scene.payload(scene.call(rank, call, 1)).input_has_infinity = true;
        scene.payload(scene.call(rank, allreduce(items(1)), 2)).input_has_infinity = rank == 1;
    }
    EXPECT_EQ(scene.findings(), "warning non_finite 1 line 2");
}

TEST(NonFinite, AScalersOverflowsAreSilentAndTheRealNanIsNamed) {
    Scene scene{2};
    for (int32_t rank = 0; rank < 2; ++rank) {
        for (int step = 0; step < 6; ++step) {
            start_step(scene, rank, step);
            scene.payload(scene.call(rank, gradients({"bias", "weight"}), 1)) = {
                .input_has_nan = true, .non_finite_part = "weight", .overflow_expected = rank == 0 || step < 4};
        }
    }
    const std::vector<Finding> findings = analyse(scene.trace()).findings;
    ASSERT_EQ(findings.size(), 1U);
    EXPECT_EQ(findings[0].message, "Rank 1 passed in a NaN in step 4, in the gradient of `weight`.");
    EXPECT_EQ(findings[0].step, 4);
}

using Checksums = std::vector<uint64_t>;

Scene training(int32_t ranks, const std::function<Checksums(int32_t rank, uint64_t step)>& parameters) {
    Scene scene{ranks};
    for (int32_t rank = 0; rank < ranks; ++rank) {
        for (int step = 0; step < 6; ++step) {
            start_step(scene, rank, step);
            scene.payload(scene.call(rank, gradients({"bias", "weight"}), 1)).parameters = parameters(rank, step);
        }
    }
    return scene;
}

TEST(Replicas, TheOddRankIsNamedWithItsParameterAndStep) {
    Scene scene = training(3, [](int32_t rank, uint64_t step) {
        return Checksums{step, rank == 1 && step >= 3 ? 100 + step : step};
    });
    EXPECT_EQ(scene.findings(), "warning replica_drift 1 line 1");
    const Finding finding = analyse(scene.trace()).findings.at(0);
    EXPECT_EQ(finding.message,
              "`weight` differs between rank 1 and the others in step 3. It was still equal before the update in "
              "step 2.");
    EXPECT_EQ(finding.step, 3);
    EXPECT_EQ(finding.repeats, 2);
}

TEST(Replicas, OfTwoRanksOnlyOneThatMissedAStepIsBlamedAlone) {
    for (const int32_t still : {0, 1}) {
        Scene scene = training(
            2, [&](int32_t rank, uint64_t step) { return Checksums(2, rank == still && step >= 3 ? step - 1 : step); });
        EXPECT_EQ(scene.findings(), "warning replica_drift 0-1 line 1");
        for (int64_t step = 3; step < 6; ++step) scene.process(still).step_runs[step].step = step - 1;
        EXPECT_EQ(scene.findings(), "warning replica_drift " + std::to_string(still) + " line 1");
    }
}

TEST(Replicas, ARankThatOnlyJoinsInIsNotCompared) {
    Scene scene = training(
        3, [](int32_t rank, uint64_t step) { return rank == 0 && step >= 3 ? Checksums{} : Checksums(2, step); });
    EXPECT_EQ(scene.findings(), "");
}

TEST(Checksums, AreComparedOnlyWithinOneMethod) {
    for (const ChecksumMethod method : {ChecksumMethod::xxh3, ChecksumMethod::strands}) {
        Scene scene{2};
        scene.payload(scene.call(0, bcast(items(1)), 1)) = {.sent = {5}, .method = ChecksumMethod::xxh3};
        scene.payload(scene.call(1, bcast(items(1)), 1)) = {.received = {6}, .method = method};
        EXPECT_EQ(scene.findings(), method == ChecksumMethod::xxh3 ? "error payload_mismatch 1 line 1" : "");
    }
}

}  // namespace
}  // namespace lockstep::test
