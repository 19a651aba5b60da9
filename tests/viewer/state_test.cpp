#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <set>

#include "model/error.hpp"
#include "viewer/generated_run.hpp"
#include "viewer/state/axis.hpp"
#include "viewer/state/call_text.hpp"
#include "viewer/state/columns.hpp"
#include "viewer/state/comparison.hpp"
#include "viewer/state/lanes.hpp"

namespace lockstep::viewer {
namespace {

using Nodes = std::vector<uint32_t>;

viewer::Run run_of(int32_t ranks, int64_t collectives) {
    const CheckedRun checked{generated_run(ranks, collectives)};
    return {checked.verdict(), checked.verdict()};
}

TEST(Columns, DisjointCommunicatorsShareASlot) {
    EXPECT_EQ(assign_columns({{0, 1, 3}, {0, 2, 3}}, 5), (Nodes{0, 1, 1, 2, no_id}));
}

TEST(Columns, NoRouteHasTwoNodesInOneSlotWhateverTheOrder) {
    std::mt19937 random{7};
    for (int round = 0; round < 300; ++round) {
        const bool same_order = round % 2 == 0;
        std::vector<Nodes> routes(4);
        for (Nodes& route : routes) {
            for (uint32_t node = 0; node < 12; ++node) {
                if (random() % 2 == 0) route.push_back(node);
            }
            if (!same_order) std::ranges::shuffle(route, random);
        }
        const Nodes columns = assign_columns(routes, 12);
        for (const Nodes& route : routes) {
            std::set<uint32_t> used{no_id};
            for (const uint32_t node : route) ASSERT_TRUE(used.insert(columns[node]).second) << round;
            ASSERT_TRUE(!same_order || std::ranges::is_sorted(route, {}, [&](uint32_t node) { return columns[node]; }));
        }
    }
}

TEST(Axis, ZoomKeepsTheAnchorInPlaceAndStaysWithinTheLimits) {
    Axis axis;
    axis.set_limits(0, 1000, 10);
    axis.fit();
    axis.zoom(4, 800);
    EXPECT_DOUBLE_EQ(axis.first(), 600);
    EXPECT_DOUBLE_EQ(axis.width(), 250);
    axis.pan(1e6);
    EXPECT_DOUBLE_EQ(axis.last(), 1000);
    axis.zoom(1e6, 900);
    EXPECT_DOUBLE_EQ(axis.width(), 10);
}

TEST(Filter, ReadsKeysQuotesAndRanges) {
    const Filter filter = Filter::parse(R"(rank:0-3,7  label:"first step" site:a.c:12 bcast)");
    EXPECT_EQ(filter.ranks, (RankRanges{{0, 3}, {7, 7}}));
    EXPECT_EQ(filter.labels, std::vector<std::string>{"first step"});
    EXPECT_EQ(filter.sites, std::vector<std::string>{"a.c:12"});
    EXPECT_EQ(filter.words, std::vector<std::string>{"bcast"});
    for (const char* bad : {"rank:x", "rank:3-1", "rank:1-", "rank:99999999999"}) {
        EXPECT_THROW((void)Filter::parse(bad), Error) << bad;
    }
}

TEST(Comparison, MarksOnlyTheDimensionThatDiffers) {
    EXPECT_EQ(differing_words("float32[77, 1]", "float32[100, 1]"), (std::vector<TextRange>{{8, 10}}));
    EXPECT_EQ(differing_words("int8[4, 5, 6]", "int8[4, 30]"), (std::vector<TextRange>{{8, 12}}));
    EXPECT_TRUE(differing_words("sum", "sum").empty());
}

TEST(Capitalised, SparesCommandsAndNames) {
    EXPECT_EQ(capitalised("in-place mismatch"), "In-place mismatch");
    EXPECT_EQ(capitalised("cancelled."), "Cancelled.");
    for (const char* text : {"lockstep stats shows it", "job.db is no trace", "all_reduce is", ""})
        EXPECT_EQ(capitalised(text), text);
}

TEST(Lanes, AlikeRanksFoldAndTheSuspectIsPinnedOnTop) {
    const viewer::Run run = run_of(100, 50);
    const Sheet sheet{run, {}};
    EXPECT_EQ(sheet.columns.size(), 50U);
    EXPECT_EQ(sheet.columns[1].comms, 4);
    EXPECT_EQ(sheet.marked_columns, Nodes{37});

    const Lanes lanes{run, sheet, true, {}};
    ASSERT_EQ(lanes.all.size(), 2U);
    EXPECT_EQ(lanes.pinned, 1U);
    EXPECT_EQ(lanes.all[0].process, 2U);
    EXPECT_EQ(lanes.all[1].folded_label, "ranks 0-1,3-99");
    EXPECT_EQ(Lanes(run, sheet, true, {0}).all.size(), 100U);
}

TEST(Sheet, EachKindOfTermNarrowsIt) {
    const viewer::Run run = run_of(40, 50);
    const auto columns = [&](std::string_view text) { return Sheet{run, Filter::parse(text)}.columns.size(); };
    EXPECT_EQ(columns("op:allreduce"), 20U);
    EXPECT_EQ(columns("op:allreduce comm:row"), 10U);
    EXPECT_EQ(columns("op:bcast op:barrier"), 20U);
    EXPECT_EQ(columns("site:train.cpp:30"), 10U);
    EXPECT_EQ(columns("label:gather"), 10U);
    EXPECT_EQ(columns("world barrier"), 10U);
    EXPECT_EQ(columns("rank:400"), 0U);
}

TEST(Run, CountsTheCallsEnteredFromAnyHint) {
    const viewer::Run run = run_of(2, 200);
    for (const CallIndex call : {0U, 1U, 77U, 199U}) {
        for (const CallIndex hint : {0U, 76U, 78U, 200U, 5000U}) {
            EXPECT_EQ(run.calls_entered(0, run.enter_ns({0, call}), hint), call + 1);
            EXPECT_EQ(run.calls_entered(0, run.enter_ns({0, call}) - 1, hint), call);
        }
    }
}

}  // namespace
}  // namespace lockstep::viewer
