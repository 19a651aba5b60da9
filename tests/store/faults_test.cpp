// Seeded faults and mutations. LOCKSTEP_SEEDS sets how many seeds each test tries.
#include <sys/mman.h>

#include <atomic>
#include <fstream>
#include <random>
#include <thread>

#include "analysis/analysis.hpp"
#include "spool/fake_rank.hpp"
#include "spool/reader.hpp"
#include "store/chunk.hpp"
#include "store/folder.hpp"
#include "store/rich_job.hpp"
#include "support/scratch.hpp"

namespace lockstep::testing {
namespace {

using spool::folder_of;
using store::Database;
namespace fs = std::filesystem;

std::string contents_of(const std::string& path) { return spool::read_start(path, fs::file_size(path)); }
void overwrite(const std::string& path, const std::string& bytes) { std::ofstream{path, std::ios::binary} << bytes; }

void mutate(std::string& bytes, size_t from, size_t to, std::mt19937& random) {
    for (unsigned changes = 1 + random() % 3; changes > 0; --changes) {
        char& byte = bytes[from + random() % (to - from)];
        const unsigned choices[] = {byte ^ 1U << random() % 8, 0, 0xff, 0x7f, byte + 1U, byte - 1U};
        byte = static_cast<char>(choices[random() % std::size(choices)]);
    }
}

// Changes one value in one table. A blob gets a right checksum again.
void mutate_value(const std::string& path, std::mt19937& random) {
    const char* tables[] = {"run",    "processes", "communicators", "members", "fingerprints", "parts",
                            "places", "contexts",  "chunks",        "events",  "data"};
    const char* values[] = {"NULL",
                            "-1",
                            "0",
                            "1",
                            "2",
                            "3",
                            "99",
                            "1048576",
                            "4294967295",
                            "9223372036854775807",
                            "-9223372036854775807",
                            "'text'",
                            "x''",
                            "1.5"};
    Database database{path, Database::Open::existing};
    database.run_script("PRAGMA synchronous = OFF");
    const std::string table = tables[random() % std::size(tables)];
    std::vector<std::string> columns;
    for (auto rows = database.query("SELECT name FROM pragma_table_info(?)", {table}); rows.next();) {
        columns.push_back(rows.text());
    }
    const std::string column = columns[random() % columns.size()];
    const std::string one_value =
        "SELECT " + column + " FROM " + table + " LIMIT 1 OFFSET " + std::to_string(random() % 4);
    std::string blob;
    if (auto row = database.query(one_value.c_str()); row.next()) blob = row.bytes();
    const std::string update = "UPDATE OR REPLACE " + table + " SET " + column + " = ";
    const std::string where = " WHERE " + column + " IS (" + one_value + ")";
    if (blob.size() > 20 && (column == "body" || column == "waits")) {
        blob.resize(blob.size() - 4);
        mutate(blob, 0, blob.size(), random);
        database.run((update + "?" + where).c_str(), {store::Blob{store::seal(blob)}});
    } else {
        database.run_script(update + values[random() % std::size(values)] + where);
    }
}

class Faults : public ::testing::Test {
protected:
    // Starts afresh from a saved spool.
    void restore_spool() const {
        remove_trace(path);
        fs::copy(saved, folder_of(path));
    }
    [[nodiscard]] std::string spool_file() const { return std::ranges::max(store::spool_files(folder_of(path))); }
    [[nodiscard]] std::string open_error() const {
        return error_of([&] { TraceFile{path}; });
    }

    // A trace either is refused by name, or is safe to use in every way.
    bool loads_safely() const {
        const std::string error = error_of([&] {
            const TraceFile file{path};
            static_cast<void>(describe(file.trace()));
            static_cast<void>(analyse(file.trace()));
            static_cast<void>(
                file.read_data(spool::data_key({reinterpret_cast<const char*>(data.data()), data.size()})));
        });
        if (!error.empty()) {
            EXPECT_CONTAINS(error, path);
        }
        return error.empty();
    }

    Scratch scratch;
    std::string path = scratch / "job.db";
    std::string saved = scratch / "saved";
    std::vector<std::byte> data = rich_job_data();
};

TEST_F(Faults, SigkillOfARankLosesNoCallThatWasEntered) {
    constexpr uint32_t most_threads = 3;
    auto* entered = static_cast<std::atomic<int64_t>*>(
        mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
    for (int seed = 0; seed < seed_count(8); ++seed) {
        std::mt19937 random(seed);
        const uint32_t threads = seed % 4 < 2 ? 1 : most_threads;
        std::fill_n(entered, most_threads, 0);
        remove_trace(path);
        Child job{[&] {
            FakeRank rank{{.trace = path, .avoid_mapping = seed % 2 == 1, .copier = COPIER}};
            std::vector<std::jthread> running;
            for (uint32_t thread = 0; thread < threads; ++thread) {
                running.emplace_back([&, thread] {
                    spool::Context context{.comm_end = rank.writer->open_comm_end({.identity = 10 + thread}),
                                           .thread = thread};
                    for (int64_t seq = 0; seq < 100'000; ++seq) {
                        if (seq % 50 == 0)
                            context = {.comm_end = context.comm_end, .fingerprint = allreduce(seq), .thread = thread};
                        const spool::Position entry = rank.writer->enter(context, seq);
                        entered[thread] = seq + 1;
                        rank.writer->exit(entry);
                    }
                });
            }
            return pause();
        }};
        const auto enough = static_cast<int64_t>(1 + random() % 10'000);
        ASSERT_TRUE(eventually([&] { return entered[0] >= enough; }));
        job.kill();

        const Trace trace = TraceFile{path}.trace();
        EXPECT_EQ(trace.processes.at(0).ending.kind, EndKind::killed);
        int64_t expected = 0;
        for (uint32_t thread = 0; thread < threads; ++thread) expected += entered[thread];
        EXPECT_GE(trace.call_count(), expected) << seed;
        for (const Comm& comm : trace.comms) {
            if (comm.identity < 10) continue;
            const Lane& lane = comm.members[0].calls;
            const int64_t surplus = lane.size() - entered[comm.identity - 10];
            EXPECT_TRUE(lane.consecutive() && (surplus == 0 || surplus == 1)) << seed;
        }
    }
}

TEST_F(Faults, SigkillOfTheFoldLosesAndRepeatsNothing) {
    for (int32_t number = 0; number < 4; ++number) {
        FakeRank rank{{.trace = path, .rank = number, .world_size = 4}};
        rank.calls(2000);
        fold(path);
        rank.calls(2000);
    }
    fs::copy(folder_of(path), saved);
    fs::copy(path, scratch / "partly folded");
    const int64_t start_ns = spool::monotonic_ns();
    fold(path);
    const int64_t fold_us = (spool::monotonic_ns() - start_ns) / 1000;
    const std::string whole = describe(TraceFile{path}.trace(), false);
    ASSERT_EQ(TraceFile{path}.trace().call_count(), 16'000);
    for (int seed = 0; seed < seed_count(6); ++seed) {
        std::mt19937 random(seed);
        restore_spool();
        if (seed % 2 == 0) fs::copy(scratch / "partly folded", path);
        for (int round = 0; round < 3; ++round) {
            // Two at once, as when a viewer is open.
            const Child first{[&] { return fold(path).finished ? 0 : 1; }};
            const Child second{[&] { return fold(path).finished ? 0 : 1; }};
            usleep(random() % fold_us);
        }
        ASSERT_TRUE(describe(TraceFile{path}.trace(), false) == whole) << seed;
        EXPECT_FALSE(fs::exists(folder_of(path)));
    }
}

TEST_F(Faults, ACutSpoolGivesAGapAndItsWholeCalls) {
    FakeRank{{.trace = path}}.calls(1000);
    fs::copy(folder_of(path), saved);
    for (int seed = 0; seed < seed_count(10); ++seed) {
        restore_spool();
        const std::string file = spool_file();
        const std::string whole = contents_of(file);
        const size_t kept = std::mt19937(seed)() % (1000 * 32);
        fs::resize_file(file, sizeof(spool::Header) + kept);
        const Trace trace = TraceFile{path}.trace();
        // The definitions and clock readings take the room of a few calls.
        EXPECT_NEAR(trace.call_count(), static_cast<double>(kept) / 32 - 10, 11) << seed;
        EXPECT_EQ(trace.processes.at(0).gaps.at(0).kind, GapKind::cut_short);
        EXPECT_CONTAINS(trace.processes.at(0).gaps.at(0).text, fs::path{file}.filename().string() + " is cut short");

        overwrite(file, whole);
        const Trace mended = TraceFile{path}.trace();
        EXPECT_EQ(mended.call_count(), 1000);
        EXPECT_TRUE(mended.processes.at(0).gaps.empty());
    }
}

TEST_F(Faults, ASpoolEmptiedAfterAFoldIsAGapOfItsProcess) {
    {
        FakeRank rank{{.trace = path}};
        rank.calls(10);
        fold(path);
        rank.calls(10);
    }
    const std::string file = spool_file();
    const std::string whole = contents_of(file);
    fs::resize_file(file, 0);
    for (int look = 0; look < 2; ++look) {
        const Trace trace = TraceFile{path}.trace();
        EXPECT_EQ(trace.call_count(), 10);
        ASSERT_EQ(trace.processes.at(0).gaps.size(), 1U);
        EXPECT_CONTAINS(trace.processes[0].gaps[0].text, fs::path{file}.filename().string() + " is cut short");
    }
    overwrite(file, whole);
    const Trace mended = TraceFile{path}.trace();
    EXPECT_EQ(mended.call_count(), 20);
    EXPECT_TRUE(mended.processes.at(0).gaps.empty());
}

TEST_F(Faults, ZerosInTheMiddleOfASpoolAreDamage) {
    FakeRank{{.trace = path}}.calls(1000);
    std::string bytes = contents_of(spool_file());
    bytes.replace(sizeof(spool::Header) + 8192, 32, 32, '\0');
    overwrite(spool_file(), bytes);
    EXPECT_CONTAINS(fold(path).problems.at(0), spool_file() + " is damaged: the record at byte 40960");
}

TEST_F(Faults, MutatedSpoolsAreRefusedOrSafe) {
    record_rich_job(path);
    fs::copy(folder_of(path), saved);
    int with_gap = 0;
    for (int seed = 0; seed < seed_count(60); ++seed) {
        SCOPED_TRACE(seed);
        std::mt19937 random(seed);
        restore_spool();
        const std::string file = spool_file();
        std::string bytes = contents_of(file);
        std::vector<std::pair<size_t, spool::Item>> items;
        const auto reader = spool::Reader::open(file, true);
        for (spool::Item item; reader->next(item);) {
            if (!item.body.empty() || random() % 20 == 0)
                items.emplace_back(reader->identity().ring.byte_of(item.position), item);
        }
        const auto [offset, item] = items[random() % items.size()];
        if (seed % 4 == 0) {
            const std::pair<size_t, size_t> parts[] = {{0, 300}, {4096, 4224}, {sizeof(spool::Header), bytes.size()}};
            const auto [from, to] = parts[random() % 3];
            mutate(bytes, from, to, random);
        } else {
            // With the checksums made right again, so that the change reaches the code behind them.
            spool::Slot slot = spool::Slot::make(item.position, item.slot.tag(),
                                                 item.slot.operand() ^ uint64_t{1} << random() % 60, random());
            if (const size_t body = offset + sizeof slot; !item.body.empty()) {
                mutate(bytes, body, body + item.body.size(), random);
                slot = spool::Slot::make(item.position, spool::Tag::record, item.body.size(),
                                         spool::record_stamp(item.kind(), bytes.substr(body, item.body.size())));
            }
            bytes.replace(offset, sizeof slot, reinterpret_cast<const char*>(&slot), sizeof slot);
        }
        overwrite(file, bytes);
        // Only a spool that could not be read whole is kept.
        if (loads_safely() && fs::exists(file)) ++with_gap;
        loads_safely();
    }
    EXPECT_GT(with_gap, 0);
}

TEST_F(Faults, MutatedTraceFilesAreRefusedOrSafe) {
    record_rich_job(path);
    fold(path);
    const std::string whole = contents_of(path);
    int refused = 0;
    for (int seed = 0; seed < seed_count(100); ++seed) {
        SCOPED_TRACE(seed);
        std::mt19937 random(seed);
        std::string bytes = whole;
        // Most of a small trace is empty space.
        size_t used = 0;
        do used = random() % (bytes.size() - 8);
        while (bytes[used] == 0);
        mutate(bytes, used, used + 8, random);
        overwrite(path, bytes);
        if (!loads_safely()) ++refused;
    }
    EXPECT_GT(refused, 0);
}

TEST_F(Faults, MutatedTraceValuesAreRefusedOrSafe) {
    record_rich_job(path);
    fold(path);
    const std::string whole = contents_of(path);
    int refused = 0;
    for (int seed = 0; seed < seed_count(150); ++seed) {
        SCOPED_TRACE(seed);
        std::mt19937 random(seed);
        overwrite(path, whole);
        // SQLite refuses some of the changes.
        error_of([&] { mutate_value(path, random); });
        if (!loads_safely()) ++refused;
    }
    EXPECT_GT(refused, 0);
}

TEST_F(Faults, DatatypesPastTheNestingLimitAreNotRecordedAndNotRead) {
    for (const int depth : {256, 257}) {
        Trace trace;
        Fingerprint& call = trace.fingerprints.emplace_back(allreduce(1));
        Buffer& buffer = call.send.emplace(Buffer{.count = 1, .type = basic_datatype(Dtype::int8)});
        for (int level = 1; level < depth; ++level) {
            buffer.type = make_datatype({.combiner = Combiner::duplicate, .children = {buffer.type}});
        }
        FakeRank{{.trace = scratch / std::to_string(depth)}}.call({.fingerprint = call});
        EXPECT_EQ(TraceFile{scratch / std::to_string(depth)}.trace().processes.at(0).gaps.empty(), depth <= 256);
        trace.processes.emplace_back().contexts.emplace_back();
        trace.add_call(0, 0, no_seq, 0);
        write_trace(path, trace);
        EXPECT_EQ(open_error().find("nested more than 256 deep") != std::string::npos, depth > 256);
    }
}

}  // namespace
}  // namespace lockstep::testing
