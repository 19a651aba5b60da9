// A device's reports, steps and a model's names on their way from the spool into the trace.
#include <array>
#include <csignal>
#include <functional>

#include "analysis/checker/checked_run.hpp"
#include "analysis/device_queue.hpp"
#include "spool/fake_rank.hpp"
#include "store/fold.hpp"
#include "store/merge.hpp"
#include "store/open.hpp"
#include "store/sql_number.hpp"
#include "support/scratch.hpp"

namespace lockstep::testing {
namespace {

namespace fs = std::filesystem;
using spool::Stage;

constexpr int64_t steps = 16, calls_per_step = 50;

class GpuRank : public FakeRank {
public:
    explicit GpuRank(const std::string& trace, int32_t rank = 0, int32_t ranks = 1)
        : FakeRank{{.trace = trace, .rank = rank, .world_size = ranks}} {
        Fingerprint call = allreduce(8);
        call.api = Api::torch;
        call.only_enqueued = true;
        call.subject = std::make_shared<const Subject>(Subject{"layers.1", "gradients", {"a.weight", "b.weight"}});
        const spool::CommEndPtr group = writer->open_comm_end({.identity = 2,
                                                               .kind = CommKind::torch_group,
                                                               .name = "pg_1",
                                                               .member = rank,
                                                               .size = ranks,
                                                               .description = "mesh_tp"});
        usual = {group, call, line(20)};
    }

    void queue(int64_t count) {
        while (count-- > 0) {
            const spool::Position call = enter(usual);
            queued_.emplace_back(call, spool::monotonic_ns());
            writer->advance(call, Stage::queued, queued_.back().second);
        }
    }
    // Each call starts 1 µs after the host's return, and takes 2 µs.
    void run(int64_t count) {
        while (count-- > 0) {
            start_next();
            writer->advance(queued_[next_].first, Stage::finished, queued_[next_].second + 3000);
            ++next_;
        }
    }
    void start_next() { writer->advance(queued_[next_].first, Stage::started, queued_[next_].second + 1000); }

private:
    std::vector<std::pair<spool::Position, int64_t>> queued_;
    size_t next_ = 0;
};

// The device lags by ten steps, so that its reports come after the chunks are sealed. It sticks 3 calls from the
// end.
void record_training(const std::string& trace, const std::function<void()>& after_step) {
    constexpr int64_t lag = 10;
    GpuRank rank{trace};
    for (int64_t step = 0; step < steps; ++step) {
        rank.queue(calls_per_step);
        if (step >= lag) rank.run(calls_per_step);
        rank.writer->step();
        after_step();
    }
    rank.run(lag * calls_per_step - 3);
    rank.start_next();
    rank.writer->observe({.kind = ObservationKind::no_gradient, .names = {"b.weight"}}, line(30).get());
    rank.writer->end({EndKind::killed, SIGTERM});
    rank.writer->close();
}

class Devices : public ::testing::Test {
protected:
    [[nodiscard]] int64_t number(const char* sql) const { return sql_number(path, sql); }

    void expect_training() const {
        const Trace trace = TraceFile{path}.trace();
        constexpr int64_t calls = steps * calls_per_step;
        ASSERT_EQ(trace.call_count(), calls);
        for (CallRef call{0, 0}; call.index < calls; ++call.index) {
            ASSERT_EQ(trace.step(call), call.index / calls_per_step);
            ASSERT_EQ(has_started(trace, call), call.index < calls - 2);
            ASSERT_EQ(trace.exit_ns(call).value_or(-1), call.index < calls - 3 ? begun_ns(trace, call) + 2000 : -1);
        }
        EXPECT_EQ(trace.fingerprint({0, 0}).subject->parameters.back(), "b.weight");
        EXPECT_EQ(trace.comms[trace.context({0, 0}).comm].title(), "mesh_tp (pg_1)");
        EXPECT_EQ(trace.processes[0].observations.at(0).names.at(0), "b.weight");

        EXPECT_EQ(number("SELECT count(*) FROM calls WHERE step = seq / 50 AND module = 'layers.1'"), calls);
        EXPECT_EQ(number("SELECT count(*) FROM calls WHERE exit_ns >= enter_ns"), calls);
        EXPECT_EQ(number("SELECT count(*) FROM calls WHERE finished_ns = started_ns + 2000"), calls - 3);
        EXPECT_EQ(number("SELECT count(*) FROM calls WHERE finished_ns IS NULL AND started_ns NOT NULL"), 1);
        EXPECT_EQ(number("SELECT count(*) FROM comms WHERE name = 'pg_1' AND description = 'mesh_tp'"), 1);
    }

    Scratch scratch;
    std::string path = scratch / "job.db";
};

TEST_F(Devices, ReportsComeThroughWhenFoldedAtTheEnd) {
    record_training(path, [] {});
    expect_training();
}

TEST_F(Devices, LateReportsComeThroughFoldMergeAndRewriting) {
    const std::string first = scratch / "first.db";
    record_training(first, [&] { fold(first); });
    fold(first);
    merge_traces({first}, path, false, {});
    expect_training();
    write_trace(path, TraceFile{path}.trace());
    expect_training();
}

// The files in version_4/ are of one run of record_training. They must never be made anew.
TEST_F(Devices, OfVersion4OpenWhole) {
    fs::copy(FIXTURES "/version_4/spool.db.spool", path + ".spool");
    expect_training();
    remove_trace(path);
    fs::copy(FIXTURES "/version_4/trace.db", path);
    expect_training();
}

TEST_F(Devices, CallsOfAProgramWithoutStepsHaveNone) {
    FakeRank rank{{.trace = path}};
    rank.calls(3);
    rank.finish();
    EXPECT_EQ(TraceFile{path}.trace().step({0, 1}), std::nullopt);
    EXPECT_EQ(number("SELECT count(*) FROM calls WHERE coalesce(step, module, started_ns, finished_ns) IS NULL"), 3);
}

TEST_F(Devices, TheCheckerKeepsTheFirstUnfinishedCallHoweverFarTheHostsAreAhead) {
    std::array ranks{GpuRank{path, 0, 2}, GpuRank{path, 1, 2}};
    for (GpuRank& rank : ranks) {
        rank.queue(30'000);
        rank.run(5'000);
        rank.start_next();
    }
    fold(path);
    ranks[0].queue(20'000);
    fold(path);
    const TraceFile file{path};
    const auto& [trace, analysis] = *file.run().verdict();
    EXPECT_LT(trace.processes[1].calls.size(), 27'000);
    for (const Standing& standing : analysis.waits) {
        EXPECT_TRUE(standing.queued);
        EXPECT_EQ(trace.seq(standing.call), 5'000);
    }
}

}  // namespace
}  // namespace lockstep::testing
