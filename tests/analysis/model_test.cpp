#include <gtest/gtest.h>

#include "analysis/report.hpp"
#include "analysis/scene.hpp"

namespace lockstep::test {
namespace {

using Names = std::vector<std::string>;

Fingerprint about(Fingerprint call, Subject subject) {
    call.api = Api::torch;
    call.subject = std::make_shared<const Subject>(std::move(subject));
    return call;
}

Fingerprint weights(const std::string& module, uint64_t naming = 1, int64_t count = 4) {
    return about(exchange(Op::allgather, items(count), items(count)), {module, "FSDP's weights", {}, naming});
}

Fingerprint gradients(const std::string& module, Names parameters = {}, uint64_t naming = 1) {
    return about(allreduce(items(4)), {module, "FSDP's gradients", std::move(parameters), naming});
}

Fingerprint bucket(Names parameters) {
    return about(allreduce(items(40)), {"", "DDP's gradients", std::move(parameters)});
}

void forward_pass(Scene& scene, int32_t rank, const Names& modules, uint64_t naming = 1) {
    Process& process = scene.process(rank);
    process.step_runs.push_back({process.calls.size(), std::ssize(process.step_runs)});
    for (const std::string& module : modules) scene.call(rank, weights(module, naming), 10);
}

void step(Scene& scene, int32_t rank, const Names& modules, uint64_t naming = 1) {
    forward_pass(scene, rank, modules, naming);
    for (const std::string& module : Names(modules.rbegin(), modules.rend())) {
        scene.call(rank, weights(module, naming), 20);
        scene.call(rank, gradients(module, {}, naming), 20);
    }
}

// Some ranks run other modules in step 1 of 3.
Scene training(int32_t ranks, const Names& usual, const std::vector<int32_t>& strays, const Names& unusual) {
    Scene scene{ranks};
    for (int number = 0; number < 3; ++number) {
        for (int32_t rank = 0; rank < ranks; ++rank)
            step(scene, rank, number == 1 && std::ranges::count(strays, rank) > 0 ? unusual : usual);
    }
    return scene;
}

std::string message_of(Scene& scene) { return analyse(scene.trace()).findings.at(0).message; }

#define EXPECT_SAYS(scene, words) EXPECT_NE(message_of(scene).find(words), std::string::npos) << message_of(scene)

TEST(Modules, ARankThatPassesOverAnyLayerHasSkippedIt) {
    const Names all{"a", "b", "c"};
    for (const int32_t ranks : {2, 4}) {
        for (const std::string& skipped : all) {
            Names rest = all;
            std::erase(rest, skipped);
            Scene scene = training(ranks, all, {1}, rest);
            EXPECT_EQ(scene.findings(), "error missing_rank 1 line 10") << ranks << skipped;
            EXPECT_SAYS(scene, "Rank 1 skipped `" + skipped + "` in step 1.");
        }
    }
}

TEST(Modules, ARankThatEvaluatesAloneIsBlamedWhereItLeftTheOthers) {
    const Names all{"a", "b", "c"};
    Scene scene{3};
    for (const int32_t rank : {0, 1, 2}) step(scene, rank, all);
    for (const int32_t rank : {1, 2}) step(scene, rank, all);
    for (const char* const module : {"a", "b", "c", "a"}) scene.call(0, weights(module), 30);
    EXPECT_EQ(scene.findings(), "error call_mismatch 0 line 30");
    EXPECT_EQ(analyse(scene.trace()).findings.at(0).seq, 9);
}

TEST(Modules, SeveralSkippedLayersAreAllNamed) {
    Scene scene = training(3, {"a", "b", "c", "d"}, {2}, {"a", "d"});
    EXPECT_SAYS(scene, "Rank 2 skipped `b` and `c` in step 1.");
}

TEST(Modules, TheLastRoundShowsASkipThatEndedTheJobAtOnce) {
    Scene scene{2};
    for (const int32_t rank : {0, 1}) {
        for (const auto& [module, count] : {std::pair{"a", 4}, {"b", 5}, {"c", 6}, {"a", 4}})
            scene.call(rank, weights(module, 1, count), 10);
    }
    scene.call(0, weights("b", 1, 5), 10, {.returns = false});
    scene.call(1, weights("c", 1, 6), 10, {.returns = false});
    EXPECT_EQ(scene.findings(), "error missing_rank 1 line 10");
    EXPECT_SAYS(scene, "Rank 1 skipped `b`.");
}

TEST(Modules, ALayerThatFewRanksRunIsExtra) {
    Scene scene = training(4, {"a", "c"}, {3}, {"a", "b", "c"});
    EXPECT_EQ(scene.findings(), "error extra_call 3 line 10");
    EXPECT_SAYS(scene, "Only rank 3 ran `b` in step 1.");
}

TEST(Modules, AnotherModuleOfTheSameSizeIsOneMismatch) {
    Scene scene = training(3, {"in", "first"}, {1}, {"in", "second"});
    scene.finish();
    EXPECT_EQ(scene.findings(), "error call_mismatch 1 line 10");
    EXPECT_SAYS(scene, "Rank 1 ran `second` in step 1; ranks 0,2 ran `first`.");
    const Analysis analysis = analyse(scene.trace());
    EXPECT_EQ(analysis.findings.size(), 1);
    EXPECT_EQ(analysis.findings[0].repeats, 0);
    EXPECT_EQ(analysis.findings[0].step, 1);
}

TEST(Modules, AModuleThatTheOthersRunOnlyInTheNextStepWasNotSkippedTo) {
    Scene scene{3};
    for (int32_t rank = 0; rank < 3; ++rank) {
        for (const char* expert : {"second", rank == 1 ? "second" : "first", "second"}) step(scene, rank, {expert});
    }
    EXPECT_EQ(scene.findings(), "error call_mismatch 1 line 10");
}

TEST(Modules, TwoInTheWrongOrderAreNoSkip) {
    Scene scene = training(3, {"a", "b", "c"}, {1}, {"a", "c", "b"});
    EXPECT_EQ(scene.findings(), "error call_mismatch 1 line 10");
    EXPECT_SAYS(scene, "in different orders");
}

TEST(Modules, NamesAreComparedOnlyBetweenModelsThatShareThem) {
    Scene scene{3};
    step(scene, 0, {"a", "b"}, 1);
    step(scene, 1, {"b", "a"}, 2);
    step(scene, 2, {"x", "y"}, 0);
    scene.finish();
    EXPECT_EQ(scene.findings(), "");
}

TEST(Modules, TheRankWithFewerGradientsIsBlamedOnATie) {
    Scene scene{2};
    scene.call(0, gradients("net", {"a.weight"}), 20);
    scene.call(1, gradients("net", {"a.weight", "b.weight"}), 20);
    EXPECT_EQ(scene.findings(), "error call_mismatch 0 line 20");
    EXPECT_SAYS(scene, "`b.weight` got no gradient on rank 0.");
}

TEST(Modules, CallsThatAgreeByChanceAfterASkipMakeNoSecondOne) {
    Scene scene{3};
    forward_pass(scene, 0, {"a", "b", "c", "d", "d", "c", "b"});
    forward_pass(scene, 1, {"a", "c", "d", "d", "c", "a", "a"});
    forward_pass(scene, 2, {"a", "b", "c", "d", "d", "c", "b"});
    const Analysis analysis = analyse(scene.trace());
    ASSERT_EQ(analysis.findings.size(), 1);
    EXPECT_EQ(analysis.findings[0].repeats, 0);
}

TEST(Modules, AGatherOnOneRankIsNotTakenForASkippedForwardPass) {
    Scene scene{2};
    const Fingerprint sum = about(allreduce(items(4)), {}), gather = about(weights(""), {});
    for (int round = 0; round < 3; ++round) scene.all(sum, 10, {.library_function = "Net.forward"});
    scene.call(0, gather, 13, {.returns = false, .library_function = "DTensor.full_tensor"});
    scene.call(1, sum, 10, {.returns = false, .library_function = "Net.forward"});
    EXPECT_EQ(scene.findings(), "error extra_call 0 line 13");
}

void lack_gradients(Scene& scene, int32_t rank, Names names) {
    Process& process = scene.process(rank);
    process.observations = {
        {.kind = ObservationKind::no_gradient, .next_call = process.calls.size(), .names = std::move(names)}};
}

TEST(Gradients, ABucketThatWasLeftOutIsMissingWhateverMetIt) {
    for (const Fingerprint& next : {allreduce(items(1)), barrier}) {
        Scene scene{2};
        scene.call(0, bucket({"a.weight", "b.weight", "b.bias"}), 20, {.returns = false});
        lack_gradients(scene, 1, {"b.weight", "b.bias"});
        scene.call(1, next, 21, {.returns = false});
        EXPECT_EQ(scene.findings(), "error missing_rank 1 line 20");
        EXPECT_SAYS(scene, "`b.weight` got no gradient on rank 1, nor did `b.bias`.");
    }
}

TEST(Gradients, ThoseThatASecondPassBroughtExplainNothing) {
    Scene scene{3};
    lack_gradients(scene, 1, {"b.weight"});
    scene.all(bucket({"b.weight"}), 20);
    EXPECT_EQ(scene.findings(), "");
    for (const int32_t rank : {0, 2}) scene.call(rank, bucket({"b.weight"}), 20, {.returns = false});
    scene.call(1, barrier, 30, {.returns = false});
    EXPECT_EQ(message_of(scene).find("no gradient"), std::string::npos);
}

TEST(Gradients, APassThatIsMissingAtTheEndMayHaveBeenAnyEarlierOne) {
    for (const bool only_buckets : {true, false}) {
        Scene scene{3};
        scene.all(bucket({"weight"}), 20);
        if (!only_buckets) scene.all(allreduce(items(1)), 21);
        for (const int32_t rank : {0, 2}) scene.call(rank, bucket({"weight"}), 20, {.returns = false});
        scene.call(1, barrier, 30, {.returns = false});
        const std::string report = report_text(scene.trace(), analyse(scene.trace()), {});
        EXPECT_EQ(report.find("left out much earlier") != std::string::npos, only_buckets) << report;
    }
}

class Groups : public testing::Test {
protected:
    Groups() {
        for (int32_t rank = 0; rank < 4; ++rank) make({rank}, {}, 1);
    }

    void make(const std::vector<int32_t>& callers, const std::vector<int64_t>& members, int32_t line,
              const std::string& world = "first") {
        for (const int32_t rank : callers) {
            Process& process = scene.process(rank);
            const StackId stack = scene.stack({{"a.py", line}});
            Observation made{.time_ns = scene.now_ns[rank] += 1000,
                             .next_call = process.calls.size(),
                             .site = scene.trace().stacks[stack].front(),
                             .names = {world}};
            made.numbers = {std::ranges::count(process.observations, made.names, &Observation::names), rank};
            for (const int64_t member : members) made.numbers.insert(made.numbers.end(), {member, 0, 1});
            process.observations.push_back(std::move(made));
        }
    }

    void stay_in_new_group(const std::vector<int32_t>& ranks) {
        for (const int32_t rank : ranks)
            scene.process(rank).waits.push_back(
                {.function = "new_group", .since_ns = scene.now_ns[rank], .incomplete = true});
    }

    Scene scene{4};
};

TEST_F(Groups, ThatAllRanksMakeAlikeAreFineFromAnyLine) {
    make({0, 1, 2, 3}, {0, 1}, 5);
    make({0, 1}, {2, 3}, 6);
    make({2, 3}, {2, 3}, 9);
    scene.finish();
    EXPECT_EQ(scene.findings(), "");
}

TEST_F(Groups, OfOneRankEachAndALastOneWithoutTheOthersDoNoHarm) {
    for (int32_t rank = 0; rank < 4; ++rank) make({rank}, {rank}, 5);
    make({0, 1}, {0, 1}, 6);
    scene.finish();
    EXPECT_EQ(scene.findings(), "");
}

TEST_F(Groups, AreCountedAfreshInANewDefaultGroup) {
    make({0, 1}, {0, 1}, 5);
    make({0, 1, 2, 3}, {}, 6, "second");
    make({0, 1, 2, 3}, {1, 2}, 7, "second");
    scene.finish();
    EXPECT_EQ(scene.findings(), "");
}

TEST_F(Groups, FromEachRanksOwnListAreAMismatchEvenIfTheJobEnds) {
    make({0, 3}, {0, 3}, 5);
    make({1, 2}, {1, 2}, 5);
    scene.finish();
    EXPECT_EQ(scene.findings(), "error group_mismatch 0-3 line 5");
}

TEST_F(Groups, WithOneWrongListBlameItsRank) {
    make({0, 1, 3}, {0, 1, 2, 3}, 5);
    make({2}, {2}, 5);
    make({0, 1, 2, 3}, {0, 1}, 6);
    EXPECT_EQ(scene.findings(), "error group_mismatch 2 line 5");
}

TEST_F(Groups, ThatOnlyMembersMakeBlameTheRestHoweverMany) {
    make({0}, {0}, 5);
    make({1, 2, 3}, {0, 1, 2, 3}, 6);
    make({0}, {0, 1, 2, 3}, 6);
    stay_in_new_group({0, 1, 2, 3});
    EXPECT_EQ(scene.findings(), "error group_mismatch 1-3 line 5");
    EXPECT_SAYS(scene, "Ranks 1-3 probably skipped new_group at a.py:5");
}

TEST_F(Groups, ThatAMemberHasGonePastWereSkipped) {
    make({0, 1, 2}, {0, 1, 2, 3}, 5);
    stay_in_new_group({0, 1, 2});
    scene.call(3, barrier, 6, {.returns = false});
    EXPECT_EQ(scene.findings(), "error missing_rank 3 line 5");
}

TEST_F(Groups, ThatOneRankMakesForAllAreExtra) {
    make({0}, {0, 1, 2, 3}, 5);
    stay_in_new_group({0});
    for (const int32_t rank : {1, 2, 3}) scene.finish(rank);
    EXPECT_EQ(scene.findings(), "error extra_call 0 line 5");
}

TEST_F(Groups, WaitForALateMemberAsForAnyStalledRank) {
    make({0, 1, 2}, {0, 1, 2, 3}, 5);
    stay_in_new_group({0, 1, 2});
    scene.sample(3, Activity::sleeping, {{"a.py", 4}});
    EXPECT_EQ(scene.findings(), "warning stalled_rank 3 line 4");
}

TEST_F(Groups, ThatTimedOutBlameTheAbsentMember) {
    make({0, 1, 2}, {0, 1, 2, 3}, 5);
    const Failure timeout{Failure::Cause::exception, 0,           second,
                          "DistStoreError",          "timed out", scene.stack({{"a.py", 5}})};
    scene.process(0).snapshot = std::make_shared<const Snapshot>(Snapshot{.failure = timeout});
    scene.process(0).ending = {EndKind::exited, 1};
    for (const int32_t rank : {1, 2, 3}) scene.process(rank).ending = {EndKind::killed, 15};
    EXPECT_EQ(scene.findings(), "error missing_rank 3 line 5");
}

}  // namespace
}  // namespace lockstep::test
