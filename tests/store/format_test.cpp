// What the files' formats promise: room to grow, migration, and views that agree with the loaded trace.
#include <sqlite3.h>

#include <random>

#include "model/text.hpp"
#include "spool/fake_rank.hpp"
#include "spool/file.hpp"
#include "spool/identify.hpp"
#include "spool/journal.hpp"
#include "store/chunk.hpp"
#include "store/excerpt.hpp"
#include "store/fold.hpp"
#include "store/open.hpp"
#include "store/rich_job.hpp"
#include "store/schema.hpp"
#include "support/scratch.hpp"

namespace lockstep::testing {
namespace {

// Two structures as three releases might know them.
template <int Release>
struct Inner {
    int32_t old = 0;
    std::string second = "default";
    int64_t third = -3;
    bool operator==(const Inner&) const = default;
};
template <int Release>
struct Outer {
    std::vector<Inner<Release>> list;
    std::string last;
    Inner<Release> extra;
    bool operator==(const Outer&) const = default;
};

}  // namespace
}  // namespace lockstep::testing

namespace lockstep::spool {
LOCKSTEP_LAYOUT(testing::Inner<1>, x.old);
LOCKSTEP_LAYOUT(testing::Inner<2>, x.old, added(x.second));
LOCKSTEP_LAYOUT(testing::Inner<3>, x.old, added(x.second, x.third));
LOCKSTEP_LAYOUT(testing::Outer<1>, x.list, x.last);
LOCKSTEP_LAYOUT(testing::Outer<2>, x.list, x.last);
LOCKSTEP_LAYOUT(testing::Outer<3>, x.list, x.last, added(x.extra));
}  // namespace lockstep::spool

namespace lockstep::testing {
namespace {

using spool::decode;
using spool::encode;
using store::Database;
namespace fs = std::filesystem;

TEST(Codec, AddedFieldsBreakNeitherOldReadersNorOldBytes) {
    const Outer<3> newest{{{1, "a", 10}, {2, "b", 20}}, "end", {3, "c", 30}};
    EXPECT_EQ(decode<Outer<3>>(encode(newest)), newest);
    EXPECT_EQ(decode<Outer<2>>(encode(newest)), (Outer<2>{{{1, "a"}, {2, "b"}}, "end"}));
    EXPECT_EQ(decode<Outer<1>>(encode(newest)), (Outer<1>{{{1}, {2}}, "end"}));
    EXPECT_EQ(decode<Outer<3>>(encode(Outer<2>{{{1, "a", 10}}, "end"})), (Outer<3>{{{1, "a", -3}}, "end"}));
    EXPECT_EQ(decode<Outer<3>>(encode(Outer<1>{{{1, "a", 10}}, "end"})), (Outer<3>{{{1, "default", -3}}, "end"}));
    const std::string bytes = encode(newest);
    EXPECT_CONTAINS(error_of([&] { static_cast<void>(decode<Outer<3>>(bytes.substr(0, bytes.size() - 1))); }),
                    "incomplete");
}

TEST(Chunks, HoldNumbersOfEveryWidth) {
    using store::StoredCall;
    const auto fields = [](const StoredCall& x) {
        return std::array{x.context, x.seq, x.enter_ns, x.exit_ns, x.wait_ns, x.parent_distance};
    };
    for (int seed = 0; seed < seed_count(200); ++seed) {
        std::mt19937_64 random(seed);
        std::array<uint64_t, 6> bits{};
        for (uint64_t& width : bits) width = random() % 61;
        const auto number = [&](size_t field) { return static_cast<int64_t>(random() % (uint64_t{1} << bits[field])); };
        std::vector<StoredCall> calls(1 + random() % 600);
        for (StoredCall& call : calls) {
            const int64_t earlier_ns = number(2);
            call = {.context = number(0),
                    .seq = number(1),
                    .enter_ns = number(2) - earlier_ns,
                    .parent_distance = number(3)};
            const int64_t wait_ns = call.enter_ns + number(4);
            if (random() % 3 != 0) call.wait_ns = wait_ns;
            if (random() % 3 != 0) call.exit_ns = wait_ns + number(5);
        }
        const auto chunk = store::Chunk::of(1000, calls, random() % 600);
        const auto skipped = static_cast<int64_t>(random() % chunk.lines.lines());
        std::vector<StoredCall> decoded;
        chunk.decode(1000 + skipped, 9999, decoded);
        ASSERT_EQ(skipped + decoded.size(), chunk.lines.lines());
        for (size_t index = 0; index < decoded.size(); ++index) {
            ASSERT_EQ(fields(decoded[index]), fields(calls[skipped + index])) << seed;
        }
    }
}

// Calls whose sizes change, of each form that the trace treats in its own way.
Fingerprint changing_call(std::mt19937& random) {
    const auto number = [&](uint32_t end) { return static_cast<int64_t>(random() % end); };
    const auto with_blocks = [&](const DatatypePtr& block_type) {
        auto blocks = std::make_shared<PeerBlocks>();
        for (int64_t runs = 1 + number(5); runs > 0; --runs) {
            const int64_t start = number(2) == 0 ? blocks->total_count() : number(99) - 9;
            blocks->append({number(4), start, block_type}, static_cast<int32_t>(1 + number(3)), number(7) - 2);
        }
        return Buffer{.type = block_type ? nullptr : basic_datatype(Dtype::int16), .blocks = blocks};
    };
    const auto with_tensor = [&](int64_t rows, int64_t columns) {
        return Buffer{.count = rows * columns,
                      .type = basic_datatype(Dtype::float32),
                      .tensor = std::make_shared<Tensor>(Tensor{{rows, columns}})};
    };
    const DatatypePtr row =
        make_datatype({.combiner = Combiner::contiguous, .count = 3, .children = {basic_datatype(Dtype::int8)}});
    switch (random() % 7) {
        case 0: return allreduce(number(300) - 5);
        case 1: return {.op = Op::alltoallv, .send = with_blocks(nullptr), .recv = with_blocks(nullptr)};
        case 2: return {.op = Op::allgatherv, .send = allreduce(number(9)).send, .recv = with_blocks(nullptr)};
        case 3:
            return {.op = Op::alltoall, .send = with_tensor(number(50), 4), .recv = with_tensor(number(50), number(3))};
        case 4: return {.op = Op::bcast, .root = 0, .recv = Buffer{.count = number(4), .type = row}};
        case 5: return {.op = Op::alltoallw, .send = with_blocks(row), .recv = with_blocks(row)};
        default: return {.op = Op::allreduce, .send = with_tensor(number(1000), 1)};
    }
}

class Format : public ::testing::Test {
protected:
    [[nodiscard]] std::string loaded() const { return describe(TraceFile{path}.trace(), false); }
    [[nodiscard]] int64_t number(const char* sql) const {
        return Database{path, Database::Open::existing}.number(sql).value_or(-1);
    }
    void copy_fixture(const std::string& name, const std::string& suffix = "") const {
        fs::copy(FIXTURES "/" + name, path + suffix, fs::copy_options::recursive);
    }
    [[nodiscard]] std::string rich_job() const {
        record_rich_job(scratch / "new.db");
        return describe(TraceFile{scratch / "new.db"}.trace(), false);
    }

    // The view's rows, as any program with SQLite reads them.
    [[nodiscard]] std::vector<std::string> viewed_calls() const {
        std::vector<std::string> rows;
        const auto add_row = [](void* list, int count, char** values, char**) {
            std::string& row = static_cast<std::vector<std::string>*>(list)->emplace_back();
            for (const char* value : std::span{values, static_cast<size_t>(count)}) {
                row += std::string{value != nullptr ? value : "-"} + " ";
            }
            return 0;
        };
        sqlite3* connection = nullptr;
        sqlite3_open(path.c_str(), &connection);
        EXPECT_EQ(sqlite3_exec(connection,
                               "SELECT id, seq, op, enter_ns, exit_ns, error_code, shape, count, recv_shape, "
                               "recv_count, bytes FROM calls ORDER BY id",
                               add_row, &rows, nullptr),
                  SQLITE_OK)
            << sqlite3_errmsg(connection);
        sqlite3_close(connection);
        return rows;
    }

    void expect_view_to_agree() const {
        const Trace trace = TraceFile{path}.trace();
        const std::vector<std::string> rows = viewed_calls();
        const auto text = [](std::optional<int64_t> value) { return (value ? std::to_string(*value) : "-") + " "; };
        const auto side = [&](const Buffer* buffer) {
            const auto shape = buffer != nullptr ? buffer->shape() : std::nullopt;
            return (shape ? shape_text(*shape) : "-") + " " +
                   text(buffer != nullptr ? buffer->total_count() : std::nullopt);
        };
        ASSERT_EQ(std::ssize(rows), trace.call_count());
        for (CallRef call{0, 0}; call.index < rows.size(); ++call.index) {
            const Fingerprint& what = trace.fingerprint(call);
            const CallDetail* detail = trace.detail(call);
            ASSERT_EQ(rows[call.index], text(trace.processes[0].number_of(call.index)) + text(trace.seq(call)) +
                                            op_name(what.op, what.form) + " " + text(trace.enter_ns(call)) +
                                            text(trace.exit_ns(call)) +
                                            (detail != nullptr && detail->error ? text(detail->error->code) : "- ") +
                                            side(what.primary()) + side(what.recv ? &*what.recv : nullptr) +
                                            text(what.primary()->bytes()));
        }
    }

    Scratch scratch;
    std::string path = scratch / "job.db";
};

TEST_F(Format, WhatIsLearntLateLeavesSealedChunksAsTheyAre) {
    FakeRank rank{{.trace = path}};
    const spool::Position early = rank.enter(rank.usual);
    rank.calls(3000);
    const spool::Position recent = rank.enter(rank.usual);
    fold(path);
    // The tail may outgrow its row and leave one more sealed chunk.
    const std::string sealed = "SELECT sum(id + checksum) FROM chunks WHERE id BETWEEN 0 AND " +
                               std::to_string(number("SELECT max(id) FROM chunks"));
    const int64_t before = number(sealed.c_str());
    for (const spool::Position call : {early, recent}) {
        spool::Context amended{rank.world, allreduce(7), line(10)};
        rank.writer->amend(call, amended);
        rank.writer->fail(call, {ErrorClass::other, 9, "late"});
        rank.writer->waited(call, rank.writer->ticks());
        rank.writer->exit(call);
    }
    const Trace trace = TraceFile{path}.trace();
    for (const CallRef call : {CallRef{0, 0}, CallRef{0, 3001}}) {
        EXPECT_EQ(trace.fingerprint(call).primary()->count, 7);
        EXPECT_GE(trace.detail(call)->wait_ns, trace.enter_ns({0, 3001}));
        EXPECT_GE(trace.exit_ns(call), trace.detail(call)->wait_ns);
    }
    EXPECT_EQ(number(sealed.c_str()), before);
    EXPECT_EQ(number("SELECT count(*) FROM open_calls"), 0);
    expect_view_to_agree();
}

TEST_F(Format, AnyNumberOfCallsMayBeOutstanding) {
    FakeRank rank{{.trace = path}};
    std::vector<spool::Position> open(20'000);
    for (spool::Position& call : open) call = rank.enter(rank.usual);
    std::ranges::shuffle(open, std::mt19937{1});
    for (const spool::Position call : std::span{open}.subspan(1)) rank.writer->exit(call);
    const Trace trace = TraceFile{path}.trace();
    int finished = 0;
    for (CallIndex call = 0; call < open.size(); ++call) finished += trace.exit_ns({0, call}) ? 1 : 0;
    EXPECT_EQ(finished, 19'999);
    EXPECT_EQ(number("SELECT count(*) FROM open_calls"), 1);
}

TEST_F(Format, CallsWhoseSizesChangeComeBackExactly) {
    for (int seed = 0; seed < seed_count(2); ++seed) {
        remove_trace(path);
        std::mt19937 random(seed);
        FakeRank rank{{.trace = path, .max_bytes = seed % 2 == 0 ? 1U << 30 : 256U << 10}};
        std::vector<Fingerprint> calls;
        while (calls.size() < 4000) {
            // One that comes again from another line refers to definitions that an earlier fold has passed.
            const bool again = !calls.empty() && random() % 10 == 0;
            calls.push_back(again ? Fingerprint{calls[random() % calls.size()]} : changing_call(random));
            rank.call({rank.world, calls.back(), line(again ? 2 : 1)});
            if (random() % 200 == 0) {
                ASSERT_EQ(fold(path).problems, std::vector<std::string>{});
            }
        }
        rank.finish();
        const Trace trace = TraceFile{path}.trace();
        ASSERT_GT(trace.call_count(), 500);
        for (CallRef call{0, 0}; call.index < trace.call_count(); ++call.index) {
            ASSERT_EQ(trace.fingerprint(call).identity(), calls.at(trace.seq(call)).identity()) << trace.seq(call);
        }
        EXPECT_LT(number("SELECT count(*) FROM contexts"), trace.call_count() / 2);
        expect_view_to_agree();
        write_trace(path, trace);
        EXPECT_EQ(loaded(), describe(trace, false));
    }
}

TEST_F(Format, ASpoolMayHoldUnknownKindsAndFields) {
    ASSERT_TRUE(spool::claim(path, "run-1"));
    spool::Window window;
    spool::Log log{spool::folder_of(path), spool::identify({.run_id = "run-1"}), false, false, window};
    spool::Journal journal{log, false, {}};
    spool::Context context{.fingerprint = allreduce(5)};
    journal.write(static_cast<spool::RecordKind>(200), std::string(100, 'x'));
    journal.write(spool::RecordKind::definition, encode(uint64_t{99}) + "of a kind to come");
    const std::vector<spool::Addition> more{{0, {"a field to come"}}};
    journal.write(spool::RecordKind::gap, encode(Gap{GapKind::detail, "A gap."}) + encode(more));
    journal.enter(context, 0, spool::monotonic_ns());
    log.set(spool::Live::closed, 1);

    const Trace trace = TraceFile{path}.trace();
    EXPECT_EQ(trace.fingerprint({0, 0}).identity(), allreduce(5).identity());
    EXPECT_EQ(trace.processes[0].gaps, (std::vector<Gap>{{GapKind::detail, "A gap."}}));
}

TEST_F(Format, ATraceMayHoldUnknownKindsOfEvent) {
    FakeRank rank{{.trace = path, .max_bytes = 64 << 10}};
    rank.calls(10);
    const std::string before = loaded();
    Database{path, Database::Open::existing}.run("INSERT INTO events VALUES(0, 1000, 3, 0, 77, x'ff')");
    EXPECT_EQ(loaded(), before);
    expect_view_to_agree();
    rank.calls(5000);
    fold(path);
    EXPECT_EQ(number("SELECT count(*) FROM events WHERE kind = 1000"), 0) << "it goes with its call";
}

// The files in version_2/ are of one recording. They must never be made anew.
TEST_F(Format, Version2OpensWhole) {
    record_richer_job(path);
    const std::string expected = loaded();
    const std::pair<bool, std::string> forms[] = {{true, ""}, {true, "half_folded.db"}, {false, "trace.db"}};
    for (const auto& [with_spool, trace] : forms) {
        remove_trace(path);
        if (with_spool) copy_fixture("version_2/spool.db.spool", ".spool");
        if (!trace.empty()) copy_fixture("version_2/" + trace);
        EXPECT_TRUE(loaded() == expected) << "with the trace '" << trace << "'";
    }
}

// That trace was folded by version 1 from a part of the spool, with calls still open.
TEST_F(Format, AHalfFoldedTraceOfVersion1GoesOnWithItsSpool) {
    copy_fixture("version_1_half_folded.db");
    copy_fixture("version_1/spool.db.spool", ".spool");
    EXPECT_EQ(loaded(), rich_job());
    EXPECT_EQ(number("PRAGMA user_version"), store::trace_version);
}

TEST_F(Format, HistoryThatVersion1DroppedIsALoss) {
    copy_fixture("version_1/trace.db");
    const std::string gaps = store::pack(std::vector<Gap>{{GapKind::history_dropped, "Dropped."}});
    Database{path, Database::Open::existing}.run("UPDATE processes SET gaps = ? WHERE id = 1", {store::Blob{gaps}});
    const auto database = store::open_trace_database(path, store::OldFormat::migrate_copy);
    const Trace trace = store::load_excerpt(*database, store::stored_calls(*database), {});
    EXPECT_EQ(trace.processes.at(0).losses, std::vector<CallIndex>{});
    EXPECT_EQ(trace.processes.at(1).losses, std::vector<CallIndex>{0});
    EXPECT_EQ(number("PRAGMA user_version"), 1);
}

TEST_F(Format, AMigrationThatIsKilledLosesNothing) {
    copy_fixture("version_1/trace.db");
    const std::string before = spool::read_start(path, fs::file_size(path));
    Child killed{[&] {
        Database database{path, Database::Open::existing};
        // So that the changes reach the file before the commit.
        database.run_script("PRAGMA cache_size = 1");
        const store::Transaction transaction{database, store::Transaction::Kind::write};
        store::migrate(database);
        return raise(SIGKILL);
    }};
    ASSERT_EQ(killed.wait(), -SIGKILL);
    ASSERT_FALSE(spool::read_start(path, fs::file_size(path)) == before);
    EXPECT_EQ(loaded(), rich_job());
}

TEST_F(Format, ADamagedTraceOfVersion1IsRefusedAndLeftAsItIs) {
    copy_fixture("version_1/trace.db");
    Database{path, Database::Open::existing}.run("UPDATE chunks SET least_seq = 9 WHERE process = 2");
    EXPECT_CONTAINS(error_of([&] { TraceFile{path}; }), path + " is damaged: some calls do not match their checksum");
    EXPECT_EQ(number("PRAGMA user_version"), 1);
}

}  // namespace
}  // namespace lockstep::testing
