#include <sys/resource.h>

#include <fstream>
#include <map>
#include <thread>

#include "spool/fake_rank.hpp"
#include "spool/reader.hpp"
#include "support/scratch.hpp"

namespace lockstep::testing {
namespace {

using namespace spool;
namespace fs = std::filesystem;

enum class Mode : uint8_t { mapped, copied_by_thread, copied_by_copier };

class SpoolWriter : public ::testing::TestWithParam<Mode> {
protected:
    WriterOptions options(uint64_t max_bytes = default_max_bytes) {
        return {.trace = trace,
                .max_bytes = max_bytes,
                .warn = [this](std::string_view text) { warnings.emplace_back(text); },
                .avoid_mapping = GetParam() != Mode::mapped,
                .copier = GetParam() == Mode::copied_by_copier ? COPIER : ""};
    }
    [[nodiscard]] std::string file() const {
        for (const auto& entry : fs::directory_iterator{folder_of(trace)}) {
            if (entry.path().extension() == file_suffix) return entry.path();
        }
        return "";
    }
    [[nodiscard]] std::unique_ptr<Reader> open() const { return Reader::open(file(), false); }

    struct Contents {
        std::vector<int64_t> seqs;
        int64_t exits = 0;
        std::map<RecordKind, int> records;
    };
    [[nodiscard]] Contents read() const {
        Contents contents;
        const auto reader = open();
        reader->seek(reader->oldest());
        for (Item item; reader->next(item);) {
            if (item.slot.tag() == Tag::entry) contents.seqs.push_back(item.slot.operand() >> context_bits);
            if (item.slot.tag() == Tag::exit) ++contents.exits;
            if (item.slot.tag() == Tag::record) ++contents.records[item.kind()];
        }
        return contents;
    }

    // A mapped file shows everything at once.
    static bool shows(const std::function<bool()>& condition) {
        return GetParam() == Mode::mapped ? condition() : eventually(condition);
    }

    Scratch scratch;
    std::string trace = scratch / "job.db";
    std::vector<std::string> warnings;
};
INSTANTIATE_TEST_SUITE_P(Mapped, SpoolWriter, ::testing::Values(Mode::mapped));
INSTANTIATE_TEST_SUITE_P(CopiedByThread, SpoolWriter, ::testing::Values(Mode::copied_by_thread));
// ThreadSanitizer takes the start of an unseen child for a fork.
#ifndef __SANITIZE_THREAD__
INSTANTIATE_TEST_SUITE_P(CopiedByCopier, SpoolWriter, ::testing::Values(Mode::copied_by_copier));
#endif

TEST_P(SpoolWriter, ShowsAnEntryBeforeTheCallReturns) {
    FakeRank rank{options()};
    rank.calls(2);
    rank.enter(rank.usual);
    EXPECT_TRUE(shows([&] { return read().seqs == std::vector<int64_t>{0, 1, 2}; }));
    EXPECT_EQ(read().exits, 2);
    EXPECT_EQ(open()->liveness(), Liveness::alive);
    rank.finish();
    EXPECT_EQ(open()->liveness(), Liveness::gone);
}

TEST_P(SpoolWriter, IsPrivateToItsOwner) {
    const FakeRank rank{options()};
    EXPECT_EQ(fs::status(folder_of(trace)).permissions(), fs::perms::owner_all);
    EXPECT_EQ(fs::status(file()).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST_P(SpoolWriter, StoresRepeatedContentOnce) {
    FakeRank rank{options()};
    const std::vector<std::byte> data(1000, std::byte{7});
    for (int round = 0; round < 50; ++round) {
        rank.call({rank.world, allreduce(5), line(3)});
        EXPECT_NE(rank.writer->store_data(data), 0U);
    }
    rank.finish();
    Contents contents = read();
    EXPECT_EQ(contents.records[RecordKind::definition], 3) << "a datatype, a fingerprint and a place";
    EXPECT_EQ(contents.records[RecordKind::context], 1);
    EXPECT_EQ(contents.records[RecordKind::data], 1);
}

TEST_P(SpoolWriter, KeepsEveryCallOfThreadsThatRace) {
    constexpr int64_t threads = 4;
    constexpr int64_t calls = 10'000;
    FakeRank rank{options()};
    const CallSitePtr call_site = line(4);
    std::vector<std::jthread> running;
    for (uint32_t thread = 0; thread < threads; ++thread) {
        running.emplace_back([&, thread] {
            Context context{
                .comm_end = rank.world, .fingerprint = allreduce(1), .call_site = call_site, .thread = thread};
            WaitSlot& slot = *rank.writer->take_wait_slot(thread);
            for (int64_t call = 0; call < calls; ++call) {
                if (call % 100 == 0) context = {rank.world, allreduce(call), call_site};
                const Position entry = rank.writer->enter(context, thread * calls + call);
                rank.writer->describe_wait(slot, "Wait", call_site.get());
                slot.begin(rank.writer->ticks(), false, false);
                slot.end();
                rank.writer->exit(entry);
            }
            slot.release();
        });
    }
    running.clear();
    rank.finish();
    Contents contents = read();
    std::ranges::sort(contents.seqs);
    ASSERT_EQ(std::ssize(contents.seqs), threads * calls);
    EXPECT_EQ(std::ranges::adjacent_find(contents.seqs), contents.seqs.end());
    EXPECT_EQ(contents.exits, threads * calls);
}

TEST_P(SpoolWriter, KeepsTheNewestCallsWithinTheCap) {
    constexpr uint64_t cap = 1 << 20;
    FakeRank rank{options(cap)};
    rank.calls(30'000);
    rank.finish();
    EXPECT_LE(fs::file_size(file()), cap / 2);
    const std::vector<int64_t> seqs = read().seqs;
    EXPECT_GT(seqs.size(), cap / 32 / 4);
    EXPECT_EQ(seqs.back(), 29'999);
    EXPECT_EQ(seqs.back() - seqs.front() + 1, std::ssize(seqs));
}

TEST_P(SpoolWriter, KeepsRecordsOfAnySizeAcrossSegments) {
    FakeRank rank{options()};
    // The largest are larger than the ring in the host's memory, and leave as much of a segment blank.
    const size_t sizes[] = {0, 65'520, 7 << 20, 100, 5 << 20, 2 << 20, 6 << 20};
    const auto body_of = [](size_t size) {
        std::string body(size, 'x');
        for (size_t index = 0; index < size; index += 1000) body[index] = static_cast<char>(index % 251);
        return body;
    };
    for (const size_t size : sizes) {
        rank.calls(1000);
        rank.writer->write(RecordKind::data, body_of(size));
    }
    rank.finish();
    size_t found = 0;
    const auto reader = open();
    for (Item item; reader->next(item);) {
        if (item.slot.tag() != Tag::record || item.kind() != RecordKind::data) continue;
        ASSERT_TRUE(item.body == body_of(sizes[found++]));
    }
    EXPECT_EQ(found, std::size(sizes));
    EXPECT_EQ(read().seqs.size(), 1000 * std::size(sizes));
}

TEST_P(SpoolWriter, ShowsAWaitWithoutGrowing) {
    FakeRank rank{options()};
    WaitSlot& slot = *rank.writer->take_wait_slot(3);
    rank.writer->describe_wait(slot, "Recv", rank.usual.call_site.get());
    const Position head = rank.writer->head();
    for (int tag = 0; tag <= 10'000; ++tag) {
        rank.writer->describe_wait(slot, "Recv", rank.usual.call_site.get());
        slot.add(WaitKind::receive, 5, tag, rank.world.get());
        slot.begin(rank.writer->ticks(), false, false);
    }
    std::vector<RawWait> waits;
    ASSERT_TRUE(eventually([&] { return !(waits = open()->waits()).empty() && waits[0].targets.at(0).tag == 10'000; }));
    EXPECT_EQ(waits[0].function, "Recv");
    EXPECT_EQ(waits[0].thread, 3U);
    EXPECT_EQ(waits[0].targets[0].peer, 5);
    EXPECT_EQ(rank.writer->head(), head);
    slot.end();
    EXPECT_TRUE(eventually([&] { return open()->waits().empty(); }));
}

TEST_P(SpoolWriter, KeepsTheFirstEnding) {
    FakeRank rank{options()};
    rank.writer->end({EndKind::aborted, -3});
    rank.writer->end({EndKind::crashed, SIGABRT});
    EXPECT_EQ(open()->ending().kind, EndKind::aborted);
    EXPECT_EQ(open()->ending().code, -3);
}

TEST_P(SpoolWriter, LeavesTheFileAloneInAForkedChild) {
    FakeRank rank{options()};
    rank.calls(1);
    Child child{[&] {
        rank.calls(5);
        rank.finish();
        return rank.writer->recording() ? 1 : 0;
    }};
    EXPECT_EQ(child.wait(), 0);
    rank.calls(1);
    EXPECT_TRUE(shows([&] { return read().seqs == std::vector<int64_t>{0, 1}; }));
    EXPECT_EQ(open()->ending().kind, EndKind::running);
    EXPECT_EQ(open()->liveness(), Liveness::alive);
}

TEST_P(SpoolWriter, WarnsOnceAtTheFileSizeLimit) {
    rlimit before{};
    getrlimit(RLIMIT_FSIZE, &before);
    const rlimit small{100'000, before.rlim_max};
    setrlimit(RLIMIT_FSIZE, &small);
    FakeRank rank{options()};
    rank.calls(10'000);
    EXPECT_TRUE(shows([&] { return !rank.writer->recording(); }));
    setrlimit(RLIMIT_FSIZE, &before);
    rank.finish();
    ASSERT_EQ(warnings.size(), 1U);
    EXPECT_CONTAINS(warnings[0], file());
    EXPECT_CONTAINS(warnings[0], "file size limit");
    EXPECT_EQ(open()->failure(), EFBIG);
    EXPECT_GT(read().seqs.size(), 1000U);
}

TEST_P(SpoolWriter, WarnsOnceWhenItsFolderIsDeleted) {
    FakeRank rank{options()};
    fs::remove_all(folder_of(trace));
    rank.calls(10'000);
    EXPECT_TRUE(shows([&] { return !rank.writer->recording(); }));
    rank.finish();
    ASSERT_EQ(warnings.size(), 1U);
    EXPECT_CONTAINS(warnings[0], folder_of(trace));
    EXPECT_CONTAINS(warnings[0], "deleted");
}

TEST_P(SpoolWriter, WarnsOfATruncationJustBeforeItsEnd) {
    FakeRank rank{options()};
    rank.calls(1);
    ASSERT_TRUE(shows([&] { return read().exits == 1; }));
    fs::resize_file(file(), fs::file_size(file()) - 1);
    rank.writer->verify();
    EXPECT_FALSE(rank.writer->recording());
    rank.finish();
    ASSERT_EQ(warnings.size(), 1U);
    EXPECT_CONTAINS(warnings[0], "truncated");
}

TEST(SpoolLocation, NamesTheFolderThatCannotBeMade) {
    const Scratch scratch;
    EXPECT_CONTAINS(error_of([&] { FakeRank{{.trace = scratch / "none/job.db"}}; }), scratch / "none/job.db.spool");
}

TEST(SpoolLocation, KeepsRunsApart) {
    const Scratch scratch;
    EXPECT_EQ(claim_or_rename(scratch / "job.db", "a"), scratch / "job.db");
    EXPECT_EQ(claim_or_rename(scratch / "job.db", "a"), scratch / "job.db");
    EXPECT_EQ(claim_or_rename(scratch / "job.db", "b/1"), scratch / "job-b_1.db");
    std::ofstream{scratch / "notes"} << "mine";
    EXPECT_EQ(owner_of(scratch / "notes", "a"), Owner::other_program);
    EXPECT_EQ(claim_or_rename(scratch / "notes", "a"), scratch / "notes-a");
    EXPECT_EQ(default_trace_name("./bin/my app", "7"), "lockstep-my_app-7.db");
}

TEST(SpoolLocation, ReadsSizes) {
    EXPECT_EQ(parse_max_size("65536"), 65536U);
    EXPECT_EQ(parse_max_size("1.5m"), 3U << 19);
    EXPECT_EQ(parse_max_size("2GiB"), uint64_t{2} << 30);
    EXPECT_EQ(parse_max_size("1TB"), uint64_t{1} << 40);
    for (const char* bad : {"", "G", "-1G", "1X", "1Gi b", "nan", "inf", "1e30", "99999999999T"}) {
        EXPECT_CONTAINS(error_of([&] { static_cast<void>(parse_max_size(bad)); }), "is not a size") << bad;
    }
    EXPECT_CONTAINS(error_of([] { static_cast<void>(parse_max_size("63K")); }), "64K");
}

}  // namespace
}  // namespace lockstep::testing
