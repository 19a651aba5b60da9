// Stacks and failures on their way from the spool into the trace, and through the commands that copy one.
#include <fcntl.h>

#include "spool/fake_rank.hpp"
#include "spool/reader.hpp"
#include "store/fold.hpp"
#include "store/folder.hpp"
#include "store/merge.hpp"
#include "store/schema.hpp"
#include "store/strip.hpp"
#include "support/scratch.hpp"

namespace lockstep::testing {
namespace {

namespace fs = std::filesystem;
using store::Database;

spool::Frame frame(const std::string& file, int32_t line, const std::string& function) {
    return {.site = {.file = file, .line = line, .function = function, .role = FrameRole::inner}};
}

// The user's line calls a library, which is at a line of its own.
spool::RawStack stack_at(int32_t line, int32_t library_line = 1) {
    return {frame("/env/lib/python3.11/site-packages/loader/batch.py", library_line, "_fetch"),
            frame("/home/ann/train.py", line, "step"), frame("/home/ann/train.py", 99, "<module>")};
}

spool::Samples samples_at(std::vector<spool::Sighting> sightings) {
    return {spool::monotonic_ns(), {{0, "python", Activity::lock, std::move(sightings)}}};
}

// Rank 0 is blocked, and rank 1 has raised.
void record_failed_job(const std::string& trace, const std::string& other_trace) {
    FakeRank blocked{{.trace = trace, .rank = 0, .world_size = 2, .keeps_stacks = true}};
    FakeRank failed{{.trace = other_trace, .rank = 1, .world_size = 2, .keeps_stacks = true}};
    blocked.calls(3);
    failed.calls(2);
    const spool::Position refused = failed.enter(failed.usual);
    failed.writer->fail(refused, {ErrorClass::other, 0, "TypeError: a secret argument"});
    failed.writer->exit(refused);
    blocked.writer->save(samples_at({{stack_at(7), 5}}));
    failed.writer->save(
        spool::RawFailure{{Failure::Cause::exception, 2, spool::monotonic_ns(), "KeyError", "'secret'", no_id, true},
                          false,
                          stack_at(8)});
    blocked.writer->end({EndKind::killed, SIGTERM});
    failed.writer->end({EndKind::exited, 1});
}

std::string snapshots_text(const Trace& trace) {
    std::string text;
    const auto add_stack = [&](StackId stack) {
        for (const SiteId site : trace.stacks.at(stack)) text += " " + trace.sites[site].location();
        text += "\n";
    };
    for (const Process& process : trace.processes) {
        if (!process.snapshot) continue;
        for (const auto& [thread, name, activity, stack, samples, ran] : process.snapshot->threads) {
            EXPECT_GE(process.snapshot->time_ns, process.calls.enter_ns(0));
            text += std::to_string(process.rank) + " " + name + " " + std::string{name_of(activity)} + " " +
                    std::to_string(samples) + (ran ? " ran" : "");
            add_stack(stack);
        }
        if (const std::optional<Failure>& failure = process.snapshot->failure) {
            EXPECT_GE(failure->time_ns, process.calls.enter_ns(0));
            text += std::to_string(process.rank) + " " + std::string{name_of(failure->cause)} + " " + failure->what +
                    " " + failure->text + " " + std::to_string(failure->thread) +
                    (failure->unwinding ? " unwinding" : "");
            add_stack(failure->stack);
        }
    }
    return text;
}

constexpr const char* failed_job =
    "0 python lock 5 batch.py:1 train.py:7 train.py:99\n"
    "1 exception KeyError 'secret' 2 unwinding batch.py:1 train.py:8 train.py:99\n";

class Snapshots : public ::testing::Test {
protected:
    [[nodiscard]] std::string loaded() const { return snapshots_text(TraceFile{path}.trace()); }
    [[nodiscard]] int64_t number(const char* sql) const {
        return Database{path, Database::Open::existing}.number(sql).value_or(-1);
    }
    [[nodiscard]] std::string spool_file() const { return store::spool_files(spool::folder_of(path)).at(0); }

    Scratch scratch;
    std::string path = scratch / "job.db";
};

TEST_F(Snapshots, ComeThroughFoldMergeAndRewriting) {
    record_failed_job(scratch / "a.db", scratch / "b.db");
    fold(scratch / "a.db");
    fold(scratch / "b.db");
    merge_traces({scratch / "a.db", scratch / "b.db"}, path, false, {});
    EXPECT_EQ(loaded(), failed_job);
    write_trace(path, TraceFile{path}.trace());
    EXPECT_EQ(loaded(), failed_job);
}

TEST_F(Snapshots, StripLeavesNoTextOfAnException) {
    record_failed_job(path, path);
    EXPECT_EQ(strip_trace(path, "", false).texts, 2);
    EXPECT_EQ(spool::read_start(path, fs::file_size(path)).find("secret"), std::string::npos);
    EXPECT_CONTAINS(loaded(), "1 exception KeyError  2 unwinding batch.py:1 train.py:8");
    EXPECT_EQ(TraceFile{path}.trace().detail({1, 2})->error->text, "TypeError");
}

TEST_F(Snapshots, CountTheSamplesAtTheUsersSameLines) {
    FakeRank rank{{.trace = path, .keeps_stacks = true}};
    rank.calls(1);
    rank.writer->save(samples_at({{stack_at(7, 1), 2}, {stack_at(7, 2), 1}, {stack_at(6), 1}, {stack_at(7), 1}}));
    EXPECT_EQ(loaded(), "0 python lock 3 ran batch.py:1 train.py:7 train.py:99\n");
    rank.writer->save(samples_at({{stack_at(7), 2}, {stack_at(6), 1}}));
    EXPECT_EQ(loaded(), "0 python lock 2 batch.py:1 train.py:7 train.py:99\n");
}

TEST_F(Snapshots, AreNoActivityAndDoNotPileUp) {
    constexpr uint64_t cap = 256 << 10;
    FakeRank rank{{.trace = path, .max_bytes = cap, .keeps_stacks = true}};
    rank.calls(100);
    const uint64_t activity = fold(path).activity;
    for (int32_t line = 1; line <= 3000; ++line) {
        rank.writer->save(samples_at({{stack_at(line)}}));
        if (line % 1000 != 0) continue;
        EXPECT_EQ(fold(path).activity, activity);
    }
    EXPECT_CONTAINS(loaded(), "train.py:3000");
    EXPECT_EQ(number("SELECT count(*) FROM stack_frames"), 1);
    EXPECT_EQ(TraceFile{path}.trace().call_count(), 100);
    rank.calls(20'000);
    EXPECT_LE(fs::file_size(spool_file()), cap);
    EXPECT_NE(TraceFile{path}.trace().processes[0].snapshot, nullptr);
}

TEST_F(Snapshots, ThatDoNotFitKeepTheMainThreadsInnermostFrames) {
    FakeRank rank{{.trace = path, .max_bytes = 128 << 10, .keeps_stacks = true}};
    rank.calls(1);
    spool::RawStack deep = stack_at(7);
    for (int32_t depth = 0; depth < 500; ++depth) deep.push_back(frame("/home/ann/deep.py", 1, std::to_string(depth)));
    spool::Samples samples = samples_at({{deep}, {deep}});
    samples.threads.resize(64, samples.threads.front());
    rank.writer->save(samples);
    rank.writer->save(spool::RawFailure{{.time_ns = samples.time_ns, .text = std::string(9000, 'x')}, false, deep});
    EXPECT_CONTAINS(loaded(), "0 python lock 1 batch.py:1 train.py:7");
    EXPECT_CONTAINS(loaded(), "xxx 0 batch.py:1 train.py:7");
}

TEST_F(Snapshots, ThatAreTornGiveWayToTheOnesBefore) {
    {
        FakeRank rank{{.trace = path, .keeps_stacks = true}};
        rank.calls(1);
        rank.writer->save(samples_at({{stack_at(7)}}));
        rank.writer->save(samples_at({{stack_at(8)}}));
    }
    const spool::SnapshotArea area = spool::Reader::open(spool_file(), true)->identity().snapshots;
    ASSERT_TRUE(spool::File(spool_file(), O_WRONLY).write(area.start_byte + area.slot_bytes + 40, "torn", 4));
    EXPECT_CONTAINS(loaded(), "train.py:7");
}

TEST_F(Snapshots, LoseAFailureThatTheProcessGotOver) {
    FakeRank rank{{.trace = path, .keeps_stacks = true}};
    rank.calls(1);
    rank.writer->save(spool::RawFailure{{.time_ns = spool::monotonic_ns(), .what = "SIGSEGV"}, false, stack_at(7)});
    EXPECT_CONTAINS(loaded(), "crash SIGSEGV");
    rank.writer->clear_failure();
    EXPECT_EQ(TraceFile{path}.trace().processes[0].snapshot, nullptr);
}

TEST_F(Snapshots, ThatAreDamagedInATraceAreNamed) {
    record_failed_job(path, path);
    fold(path);
    Database{path, Database::Open::existing}.run("DELETE FROM stack_frames");
    EXPECT_CONTAINS(error_of([&] { TraceFile{path}; }), path + " is damaged: a stack is missing");
}

// The files in version_3/ are of one recording. They must never be made anew.
TEST_F(Snapshots, OfVersion3OpenWhole) {
    fs::copy(FIXTURES "/version_3/spool.db.spool", path + ".spool");
    EXPECT_EQ(loaded(), failed_job);
    remove_trace(path);
    fs::copy(FIXTURES "/version_3/trace.db", path);
    EXPECT_EQ(loaded(), failed_job);
}

TEST_F(Snapshots, MigrationGivesOlderCallsTheirPaths) {
    for (const char* const fixture : {FIXTURES "/version_1/trace.db", FIXTURES "/version_2/trace.db"}) {
        remove_trace(path);
        fs::copy(fixture, path);
        EXPECT_EQ(loaded(), "");
        EXPECT_EQ(number("PRAGMA user_version"), store::trace_version);
        EXPECT_GT(number("SELECT count(*) FROM places WHERE instr(path, site) = 1"), 0);
        EXPECT_EQ(number("SELECT count(*) FROM places WHERE site NOT NULL AND path IS NULL"), 0);
    }
}

}  // namespace
}  // namespace lockstep::testing
