#include <gtest/gtest.h>

#include <fstream>

#include "analysis/checker/checked_run.hpp"
#include "spool/fake_rank.hpp"
#include "spool/file.hpp"
#include "spool/identify.hpp"
#include "spool/journal.hpp"
#include "spool/location.hpp"
#include "store/database.hpp"
#include "store/fold.hpp"
#include "store/kept_source.hpp"
#include "store/merge.hpp"
#include "store/source_file.hpp"
#include "store/strip.hpp"
#include "support/scratch.hpp"

namespace lockstep::testing {
namespace {

namespace fs = std::filesystem;
using Origin = SourceLines::Origin;
using Lines = std::vector<std::string>;

std::string numbered(const std::string& word, int lines = 100) {
    std::string text;
    for (int number = 1; number <= lines; ++number) text += word + " " + std::to_string(number) + ";\n";
    return text;
}

// File times are coarser than the clock, so this waits until a file would be newer than all that came before.
void save(const std::string& path, const std::string& text) {
    const fs::file_time_type now = fs::file_time_type::clock::now();
    ASSERT_TRUE(eventually([&] {
        std::ofstream{path, std::ios::binary} << text;
        return fs::last_write_time(path) > now;
    }));
}

bool holds(const std::string& trace, const std::string& text) {
    return spool::read_start(trace, fs::file_size(trace)).find(text) != std::string::npos;
}

class KeptLines : public ::testing::Test {
protected:
    KeptLines() { save(file, numbered("old")); }

    [[nodiscard]] spool::CallSitePtr at(int32_t line, int32_t callers_line = 80) const {
        const Site frames[] = {{file, line, "step"}, {file, callers_line, "main"}};
        return spool::make_call_site(frames);
    }

    // Both ranks call from line 20, and then from line 50, where rank 1 passes this count.
    void record_rank(const std::string& trace, int32_t rank, int64_t count) const {
        FakeRank process{{.trace = trace, .rank = rank, .world_size = 2}};
        process.call({process.world, allreduce(1), at(20)});
        process.call({process.world, allreduce(rank == 1 ? count : 1), at(50)});
        process.finish();
    }
    void record(int64_t count = 2) const {
        for (const int32_t rank : {0, 1}) record_rank(path, rank, count);
    }

    [[nodiscard]] SourceLines around(int32_t line, SourceSearch search = {}, int32_t radius = 1) const {
        return SourceFinder{TraceFile{path}.read_source(), std::move(search)}.lines_around({file, line}, radius);
    }

    Scratch scratch;
    std::string path = scratch / "job.db";
    std::string file = scratch / "solver.c";
};

TEST_F(KeptLines, AreThoseAroundAFindingsFramesAndNoOthers) {
    record();
    fold(path);
    fs::remove(file);
    const SourceLines site = around(50, {}, 100);
    EXPECT_EQ(site.origin, Origin::trace);
    EXPECT_EQ(site.first, 46);
    EXPECT_EQ(site.lines.size(), 9U);
    EXPECT_EQ(around(80).lines, (Lines{"old 79;", "old 80;", "old 81;"}));
    EXPECT_EQ(around(20).origin, Origin::none);
    EXPECT_FALSE(holds(path, "old 20;"));
}

TEST_F(KeptLines, ACorrectJobHasNone) {
    record(1);
    EXPECT_EQ(around(50).origin, Origin::same_file);
    EXPECT_FALSE(holds(path, "old "));
}

TEST_F(KeptLines, StayWhenTheFileIsEdited) {
    record();
    fold(path);
    save(file, numbered("new"));
    EXPECT_EQ(around(50, {.any_file = true}).lines, (Lines{"old 49;", "old 50;", "old 51;"}));
    EXPECT_EQ(around(20, {.any_file = true}).origin, Origin::changed_file);
    EXPECT_EQ(around(20).origin, Origin::none);
    EXPECT_FALSE(holds(path, "new "));
}

TEST_F(KeptLines, AFileThatWasReplacedBeforeTheFoldGivesNone) {
    const std::string older = scratch / "older.c";
    save(older, numbered("new"));
    record();
    save(scratch / "tick", "");
    fs::rename(older, file);
    EXPECT_EQ(around(50).origin, Origin::none);
    EXPECT_FALSE(holds(path, "new "));
}

TEST_F(KeptLines, AFindingAfterAnEditGetsNone) {
    FakeRank first{{.trace = path, .rank = 0, .world_size = 2}}, second{{.trace = path, .rank = 1, .world_size = 2}};
    for (FakeRank* const rank : {&first, &second}) rank->call({rank->world, allreduce(1), at(20)});
    EXPECT_EQ(around(20).origin, Origin::same_file);
    save(file, numbered("new"));
    for (FakeRank* const rank : {&first, &second}) {
        rank->call({rank->world, allreduce(rank == &first ? 1 : 2), at(50)});
        rank->finish();
    }
    EXPECT_EQ(TraceFile{path}.run().verdict()->analysis.count(Severity::error), 1);
    EXPECT_FALSE(holds(path, "new "));
}

TEST_F(KeptLines, StripRemovesThemForGood) {
    record();
    EXPECT_EQ(strip_trace(path, "", false).source_lines, 18);
    EXPECT_EQ(around(50).origin, Origin::none);
    merge_traces({path}, scratch / "merged.db", false, {});
    for (const std::string& trace : {path, scratch / "merged.db"}) EXPECT_FALSE(holds(trace, "old "));
}

TEST_F(KeptLines, MergeAddsThoseOfWhatOnlyTheWholeJobShows) {
    for (const bool folded : {false, true}) {
        const std::vector<std::string> parts{scratch / (folded ? "a.db" : "c.db"),
                                             scratch / (folded ? "b.db" : "d.db")};
        for (const int32_t rank : {0, 1}) record_rank(parts[rank], rank, 2);
        for (size_t part = 0; folded && part < parts.size(); ++part) fold(parts[part]);
        merge_traces(parts, path, true, {});
        EXPECT_TRUE(holds(path, "old 50;")) << folded;
    }
    fs::remove(file);
    merge_traces({path}, path, false, {});
    EXPECT_EQ(around(50).lines.at(1), "old 50;");
}

TEST_F(KeptLines, HostsWithDifferentVersionsOfAFileGiveNone) {
    const std::vector<std::string> parts{scratch / "a.db", scratch / "b.db"};
    for (const int32_t rank : {0, 1}) {
        save(file, numbered(rank == 0 ? "old" : "new"));
        record_rank(parts[rank], rank, 2);
        fold(parts[rank]);
    }
    merge_traces(parts, path, false, {});
    EXPECT_EQ(around(50).origin, Origin::none);
}

TEST_F(KeptLines, OutlastTheSizeCapAndAreLimitedThemselves) {
    constexpr uint64_t cap = 512 << 10;
    save(file, numbered(std::string(300, 'x'), 2000));
    FakeRank first{{.trace = path, .rank = 0, .world_size = 2, .max_bytes = cap}};
    FakeRank second{{.trace = path, .rank = 1, .world_size = 2, .max_bytes = cap}};
    for (int32_t line = 10; line < 500; line += 10) {
        first.call({first.world, allreduce(1), at(line)});
        second.call({second.world, allreduce(2), at(line)});
    }
    fold(path);
    fs::remove(file);
    for (int round = 0; round < 12; ++round) {
        for (FakeRank* const rank : {&first, &second}) rank->calls(2000);
        fold(path);
    }
    const TraceFile trace{path};
    ASSERT_GT(trace.run().verdict()->trace.processes[0].calls_dropped, 0);
    EXPECT_TRUE(around(10).lines.at(1).ends_with("x 10;"));
    EXPECT_LE(trace.read_source().files.at(source_key(file)).lines.size() * 300, 32U << 10);
}

TEST_F(KeptLines, ComeOnlyFromAProgramsText) {
    for (const auto& [name, start, is_kept] : {std::tuple{"id_rsa", "", false},
                                               {"notes.txt", "", false},
                                               {"train", "#!/usr/bin/env python3\n", true},
                                               {"solver.F90", "", true}}) {
        file = scratch / name;
        path = file + ".db";
        save(file, start + numbered("old"));
        record();
        fold(path);
        EXPECT_EQ(holds(path, "old 50;"), is_kept) << name;
    }
}

// The job ran on another machine. Its spool lies where it was written, or was unpacked here an hour off its start.
TEST_F(KeptLines, ASpoolFromSomebodyElseGetsNone) {
    for (const int64_t shift_ns : {int64_t{0}, int64_t{3'600'000'000'000}}) {
        path = scratch / (std::to_string(shift_ns) + ".db");
        Recording recording{path, "theirs", "", false};
        store::Database{path, store::Database::Open::existing}.run("UPDATE run SET start_unix_ns = start_unix_ns + ?",
                                                                   {shift_ns});
        for (const int32_t rank : {0, 1}) {
            spool::Identity identity = spool::identify({.run_id = "theirs", .rank = rank, .world_size = 2});
            identity.boot = {1};
            spool::Window window;
            spool::Log log{spool::folder_of(path), identity, false, false, window};
            spool::Journal journal{log, false, {"theirs"}};
            const auto world =
                std::make_shared<spool::CommEnd>(spool::CommEnd{.identity = 1, .member = rank, .size = 2});
            journal.open(world);
            spool::Context context{world, allreduce(1 + rank), at(50)};
            journal.mark(spool::Tag::exit, journal.enter(context, 0, spool::monotonic_ns()), spool::monotonic_ns());
            log.thaw();
            log.set(spool::Live::closed, 1);
        }
        recording.finish();
        EXPECT_EQ(TraceFile{path}.run().verdict()->analysis.findings.at(0).kind, Kind::count_mismatch);
        EXPECT_EQ(holds(path, "old 50;"), shift_ns == 0);
    }
}

TEST_F(KeptLines, AFileThatATraceMerelyNamesIsReadOnlyInsideTheNamedFolders) {
    record();
    write_trace(path, TraceFile{path}.trace());
    EXPECT_EQ(around(50).origin, Origin::none);
    EXPECT_FALSE(holds(path, "old "));
    EXPECT_EQ(around(50, {.folders = {scratch / ""}}).origin, Origin::unknown_file);

    const std::string inner = scratch / "inner";
    fs::create_directories(inner + "/src");
    fs::create_symlink(file, inner + "/link.c");
    save(inner + "/src/main.c", "there\n");
    save(inner + "/secret.txt", "secret\n");
    SourceFinder finder{{}, {.folders = {inner}}};
    EXPECT_EQ(finder.lines_around({"/home/other/src/main.c", 1}).lines, Lines{"there"});
    for (const std::string& named : {file, inner + "/../solver.c", inner + "/link.c", inner + "/secret.txt"})
        EXPECT_EQ(finder.lines_around({named, 1}).origin, Origin::none) << named;
}

TEST(SourceText, IsSplitAsCompilersCountItsLines) {
    EXPECT_EQ(store::split_source("\xef\xbb\xbfone\r\n\r\n\té\tx\rcaf\xe9\x1b\nlast"),
              (Lines{"one", "", "    é   x", "caf\\xe9\\x1b", "last"}));
    std::string wide;
    for (int letter = 0; letter < 400; ++letter) wide += "é";
    EXPECT_EQ(store::split_source(wide + std::string(1 << 20, 'x') + "\n" + wide), (Lines{wide + "...", wide}));
    EXPECT_LT(store::shown_line(std::string(1 << 20, '\x80')).size(), 7000U);
}

}  // namespace
}  // namespace lockstep::testing
