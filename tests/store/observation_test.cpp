#include <gtest/gtest.h>

#include "spool/fake_rank.hpp"
#include "store/fold.hpp"
#include "store/trace_file.hpp"
#include "support/scratch.hpp"

namespace lockstep::testing {
namespace {

std::vector<Observation> observed(const Trace& trace, ObservationKind kind) {
    std::vector<Observation> found = trace.processes.at(0).observations;
    std::erase_if(found, [&](const Observation& seen) { return seen.kind != kind; });
    return found;
}

TEST(Observations, LieBetweenTheCallsAndSurviveACopy) {
    const Scratch scratch;
    FakeRank rank{{.trace = scratch / "job.db"}};
    rank.calls(3);
    rank.writer->observe({.kind = ObservationKind::no_gradient, .names = {"a 'b'"}, .numbers = {-7}}, line(5).get());
    rank.writer->observe({.kind = static_cast<ObservationKind>(99)}, nullptr);
    rank.calls(1);
    rank.finish();
    const Trace recorded = TraceFile{scratch / "job.db"}.trace();
    write_trace(scratch / "copy.db", recorded);
    for (const Trace& trace : {recorded, TraceFile{scratch / "copy.db"}.trace()}) {
        EXPECT_EQ(trace.call_count(), 4);
        ASSERT_EQ(trace.processes[0].observations.size(), 1);
        const Observation& seen = trace.processes[0].observations[0];
        EXPECT_EQ(seen.next_call, 3);
        EXPECT_EQ(seen.names, std::vector<std::string>{"a 'b'"});
        EXPECT_EQ(seen.numbers, std::vector<int64_t>{-7});
        EXPECT_EQ(trace.sites.at(seen.site).line, 5);
    }
}

TEST(Observations, OnlyTheLatestAreKeptButThoseOutlastTheCalls) {
    const Scratch scratch;
    const std::string path = scratch / "job.db";
    FakeRank rank{{.trace = path, .max_bytes = 512 << 10}};
    for (int64_t round = 0; round < 1100; ++round) {
        for (const ObservationKind kind : {ObservationKind::group_made, ObservationKind::no_gradient})
            rank.writer->observe({.kind = kind, .numbers = {round}}, nullptr);
        if (round % 200 == 0) fold(path);
    }
    for (int round = 0; round < 20; ++round) {
        rank.calls(2000);
        fold(path);
    }
    rank.finish();
    const Trace trace = TraceFile{path}.trace();
    ASSERT_GT(trace.processes[0].calls_dropped, 0);
    const std::vector<Observation> groups = observed(trace, ObservationKind::group_made);
    ASSERT_EQ(groups.size(), 1024);
    EXPECT_EQ(groups.back().numbers.at(0), 1099);
    const std::vector<Observation> gradients = observed(trace, ObservationKind::no_gradient);
    ASSERT_EQ(gradients.size(), 1);
    EXPECT_EQ(gradients[0].numbers.at(0), 1099);
}

}  // namespace
}  // namespace lockstep::testing
