// The checker inside the fold: random jobs' spools, folded in random pieces as they are written.
#include <random>

#include "analysis/checker/checked_run.hpp"
#include "analysis/long_run.hpp"
#include "analysis/report.hpp"
#include "store/checker_tables.hpp"
#include "store/faults.hpp"
#include "store/fold.hpp"
#include "store/open.hpp"
#include "store/player.hpp"
#include "support/scratch.hpp"

namespace lockstep::testing {
namespace {

// Each process writes up to `piece` entries and exits between two folds.
void record_in_pieces(const Trace& trace, const std::string& path, uint64_t max_bytes, size_t piece, uint32_t seed) {
    Recording recording{path, "played", "", false};
    // Times in the future keep the real clock out of the verdict.
    const int64_t start_ns = spool::monotonic_ns() + 3'600'000'000'000;
    std::vector<std::unique_ptr<Player>> players;
    players.reserve(trace.processes.size());
    for (ProcessId id = 0; id < trace.processes.size(); ++id)
        players.push_back(std::make_unique<Player>(trace, id, path, max_bytes, start_ns));
    std::mt19937 random{seed};
    for (bool more = true; more;) {
        more = false;
        for (const auto& player : players) more |= player->play(random() % piece);
        EXPECT_EQ(recording.step().problems, std::vector<std::string>{});
    }
    EXPECT_TRUE(recording.finish().finished);
}

int64_t dropped_calls(const std::string& path) {
    return TraceFile{path}.run().verdict()->trace.processes.at(0).calls_dropped;
}

TEST(Checking, TheLiveVerdictIsThatOfTheWholeRunWithOrWithoutDrops) {
    uint32_t runs_with_drops = 0;
    for (uint32_t seed = 0; seed < test::long_run_count(6); ++seed) {
        const Scratch scratch;
        const Trace run = test::long_run(1000 + seed, true);
        const std::string expected = faults_in(run, analyse(run));
        record_in_pieces(run, scratch / "whole.db", 1 << 30, 20'000, seed);
        EXPECT_EQ(faults_in(scratch / "whole.db"), expected) << "seed " << seed;
        // The pieces are too small for the ring to overwrite anything unread.
        const size_t scale = 1 + run.processes.at(0).calls.size() / 6000;
        record_in_pieces(run, scratch / "capped.db", scale * (384 << 10), scale * 600, seed);
        EXPECT_EQ(faults_in(scratch / "capped.db"), expected) << "seed " << seed;
        runs_with_drops += dropped_calls(scratch / "capped.db") > 0;
    }
    EXPECT_GT(runs_with_drops, test::long_run_count(6) / 3);
}

TEST(Checking, TinyCapsAccuseNoCorrectProgram) {
    for (uint32_t seed = 0; seed < test::long_run_count(6); ++seed) {
        const Scratch scratch;
        record_in_pieces(test::long_run(2000 + seed, false), scratch / "job.db", 64 << 10, 500 << seed % 6, seed);
        EXPECT_EQ(faults_in(scratch / "job.db"), "") << "seed " << seed;
    }
}

TEST(Checking, AStateWithAddedFieldsIsReadAsItWasWritten) {
    const Scratch scratch;
    const Recording recording{scratch / "job.db", "played", "", false};
    CheckerState state{.retired_comms = {3, 5}};
    state.comms[7].in_line = true;
    const auto read =
        store::checker_state_in(store::write_checker_state(*store::open_trace_database(scratch / "job.db"), state));
    ASSERT_TRUE(read.has_value());
    EXPECT_TRUE(read->retired_comms == state.retired_comms);
    EXPECT_TRUE(read->comms.at(7).in_line);
}

TEST(Checking, AStateThatIsDamagedOrAnotherCheckersIsJudgedAgain) {
    const Scratch scratch;
    Trace run;
    for (uint32_t seed = 0; run.call_count() < 2 * threshold::calls_worth_settling; ++seed)
        run = test::long_run(seed, true);
    record_in_pieces(run, scratch / "job.db", 1 << 30, 20'000, 1);
    const std::string expected = faults_in(run, analyse(run));
    ASSERT_NE(expected, "");
    for (const char* change : {"UPDATE checker SET version = version - 1", "UPDATE checker SET state = x'0102030405'",
                               "DELETE FROM checker"}) {
        store::open_trace_database(scratch / "job.db")->run(change);
        EXPECT_EQ(faults_in(scratch / "job.db"), expected) << change;
        EXPECT_EQ(store::open_trace_database(scratch / "job.db")->number("SELECT version FROM checker"),
                  checker_version);
    }
}

}  // namespace
}  // namespace lockstep::testing
