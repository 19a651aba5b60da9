#include "replay/plan/files.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "rules/calls.hpp"
#include "support/scratch.hpp"

namespace lockstep::replay {
namespace {

using testing::Scratch;

Plan example_plan() {
    const DatatypePtr column = make_datatype({.combiner = Combiner::vector,
                                              .count = 3,
                                              .stride = 32,
                                              .lengths = {1},
                                              .children = {basic_datatype(Dtype::int32)}},
                                             Bounds{0, 4});
    const Fingerprint strided = test::allreduce(test::array({2, 3}, {1, 2}, Memory::cuda));
    return {.world_ranks = {4, 7},
            .comms = {{.name = "ring", .source = Source::constructor, .ranks = {1, 0}, .neighbors = {{{1}, {-1}}, {}}}},
            .arguments = {strided, test::exchange(Op::gatherv, Buffer{2, column}, test::blocks({0, -5}), 1), strided},
            .sites = {"app.c:3"},
            .collectives = {{.seq = 38,
                             .calls = {{.rank = 1, .passed = 2, .input = {1, 2}, .never_waits = true},
                                       {.envelope = {.tag = 7, .mode = SendMode::buffered}}},
                             .fault = Kind::count_mismatch,
                             .focus = true,
                             .is_message = true}},
            .scripts = {{}, {{0, 0}, {0, 0, true}}}};
}

TEST(PlanFile, GivesTheExecutorWhatWasPlanned) {
    const Scratch folder;
    const std::vector data{std::byte{1}, std::byte{0}, std::byte{255}};
    Plan written = example_plan();
    written.data = data;
    write_plan(folder / "", written);
    const Plan plan = read_plan(folder / "");
    EXPECT_TRUE(
        std::ranges::equal(plan.arguments, written.arguments, {}, &Fingerprint::identity, &Fingerprint::identity));
    EXPECT_TRUE(std::ranges::equal(plan.data, data));
    EXPECT_EQ(plan.world_ranks, written.world_ranks);
    EXPECT_EQ(plan.sites, written.sites);
    EXPECT_EQ(plan.comms.at(0).source, Source::constructor);
    EXPECT_EQ(plan.comms[0].neighbors.at(0).destinations, std::vector{unknown_rank});
    const Collective& collective = plan.collectives.at(0);
    EXPECT_EQ(collective.fault, Kind::count_mismatch);
    EXPECT_EQ(collective.init, no_id);
    EXPECT_FALSE(collective.calls.at(1).happens());
    EXPECT_TRUE(collective.calls[0].never_waits);
    EXPECT_EQ(plan.bytes_of(collective.calls[0].input).back(), std::byte{255});
    EXPECT_TRUE(plan.scripts.at(1).at(1).wait);
    EXPECT_TRUE(collective.is_message);
    EXPECT_EQ(collective.calls[1].envelope.peer, std::nullopt);
    EXPECT_EQ(collective.calls[1].envelope.tag, 7);
    EXPECT_EQ(collective.calls[1].envelope.mode, SendMode::buffered);
}

TEST(PlanFile, NeedsNoDataButAllOfThePlan) {
    const Scratch folder;
    const auto read = [&] { EXPECT_TRUE(read_plan(folder / "").data.empty()); };
    EXPECT_CONTAINS(testing::error_of(read), "every host must be able to reach that folder");
    write_plan(folder / "", example_plan());
    read();
    std::filesystem::resize_file(folder / "plan", std::filesystem::file_size(folder / "plan") - 1);
    EXPECT_CONTAINS(testing::error_of(read), "plan is damaged");
}

TEST(Logbook, HoldsTheWholeReportsWhereverItIsCutShort) {
    const Scratch folder;
    const Status status{.phase = Phase::in_call};
    const std::string first = logbook_entry({.step = {.collective = 3}, .result = {.detail = std::string(200, 'x')}});
    const std::string entries =
        first + logbook_entry({.result = {.outcome = Outcome::crash, .unlike_recorded = 0, .values = {{7, "1", "2"}}}});
    Logbook logbook = read_logbook(folder / "", 0);
    EXPECT_EQ(logbook.status.phase, Phase::absent);
    for (size_t length = 0; length <= entries.size(); ++length) {
        std::ofstream{logbook_path(folder / "", 0)}.write(reinterpret_cast<const char*>(&status), sizeof status)
            << entries.substr(0, length);
        logbook = read_logbook(folder / "", 0);
        EXPECT_EQ(logbook.status.phase, Phase::in_call);
        ASSERT_EQ(logbook.reports.size(), length == entries.size() ? 2U : length >= first.size() ? 1U : 0U);
    }
    EXPECT_EQ(logbook.reports[0].step.collective, 3U);
    EXPECT_EQ(logbook.reports[0].result.unlike_recorded, std::nullopt);
    EXPECT_EQ(logbook.reports[1].result.outcome, Outcome::crash);
    EXPECT_EQ(logbook.reports[1].result.values.at(0).replayed, "2");
}

}  // namespace
}  // namespace lockstep::replay
