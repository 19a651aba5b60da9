#include "analysis/analysis.hpp"
#include "formats/diff.hpp"
#include "spool/fake_rank.hpp"
#include "store/database.hpp"
#include "store/fold.hpp"
#include "store/trace_file.hpp"
#include "support/scratch.hpp"

namespace lockstep::testing {
namespace {

TEST(LatePayloads, ReachTheirCallAfterItsExitHoweverTheFoldsFall) {
    for (const int calls_between : {0, 5000}) {
        const Scratch scratch;
        const std::string path = scratch / "trace.db";
        FakeRank rank{{.trace = path}};
        const spool::Position call = rank.enter(rank.usual);
        rank.writer->payload(call, {.incomplete = true});
        rank.writer->exit(call);
        rank.calls(calls_between);
        fold(path);
        rank.writer->payload(call, {.sent = {1}, .incomplete = true});
        if (calls_between > 0) fold(path);
        rank.writer->payload(call, {.sent = {1}, .received = {2}});
        fold(path);

        const TraceFile file{path};
        ASSERT_NE(file.trace().detail({0, 0}), nullptr);
        EXPECT_EQ(file.trace().detail({0, 0})->payload.value().received, std::vector<uint64_t>{2});
        EXPECT_EQ((store::Database{path, store::Database::Open::existing}.number("SELECT count(*) FROM open_calls")),
                  0);
    }
}

TEST(OldChecksums, AreComparedWithEachOtherButNotWithNewOnes) {
    const Scratch scratch;
    std::filesystem::copy_file("../store/version_2/trace.db", scratch / "old.db");
    const Trace old = TraceFile{scratch / "old.db"}.trace();
    const auto with_other_checksums = [&](std::optional<ChecksumMethod> method) {
        Trace other = old;
        for (Process& process : other.processes) {
            for (auto& [call, detail] : process.details) {
                if (!detail.payload) continue;
                for (uint64_t& checksum : detail.payload->sent) ++checksum;
                if (method) detail.payload->method = *method;
            }
        }
        return diff_runs(old, analyse(old), other);
    };
    EXPECT_FALSE(with_other_checksums(std::nullopt).same());
    const RunDifference with_new = with_other_checksums(ChecksumMethod::strands);
    EXPECT_TRUE(with_new.same());
    EXPECT_EQ(with_new.checksummed_calls, 0);
    EXPECT_NE(with_new.notes.back().find("different versions"), std::string::npos);
}

}  // namespace
}  // namespace lockstep::testing
