#include "store/fold.hpp"

#include <fcntl.h>

#include <random>
#include <thread>

#include "analysis/checker/checked_run.hpp"
#include "spool/fake_rank.hpp"
#include "spool/file.hpp"
#include "spool/header.hpp"
#include "store/database.hpp"
#include "store/merge.hpp"
#include "store/open.hpp"
#include "store/rich_job.hpp"
#include "store/strip.hpp"
#include "support/scratch.hpp"

namespace lockstep::testing {
namespace {

using spool::folder_of;
namespace fs = std::filesystem;

class Fold : public ::testing::Test {
protected:
    [[nodiscard]] std::string loaded(bool with_times = true) const {
        return describe(TraceFile{path}.trace(), with_times);
    }
    [[nodiscard]] int64_t number(const char* sql) const {
        return store::Database{path, store::Database::Open::existing}.number(sql).value_or(-1);
    }
    [[nodiscard]] std::string file_of_rank(int rank) const {
        for (const auto& entry : fs::directory_iterator{folder_of(path)}) {
            if (entry.path().filename().string().starts_with(std::to_string(rank) + "-")) return entry.path();
        }
        return "";
    }

    Scratch scratch;
    std::string path = scratch / "a 'job' %s.db";
};

const Payload& payload_of(const Trace& trace, CallRef call) {
    const CallDetail* detail = trace.detail(call);
    if (detail == nullptr || !detail->payload) throw Error{"the call has no payload"};
    return *detail->payload;
}

bool has_gap(const Process& process, GapKind kind) { return std::ranges::count(process.gaps, kind, &Gap::kind) > 0; }

std::vector<std::byte> noise(size_t size, unsigned seed) {
    std::mt19937 random{seed};
    std::vector<std::byte> bytes(size);
    for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
    return bytes;
}

TEST_F(Fold, BringsEveryKindOfRecordIntoTheTrace) {
    record_rich_job(path);
    const TraceFile file{path};
    const std::string text = describe(file.trace(), false);
    for (const char* expected : {
             "MPI_COMM_WORLD/split0@2 of MPI_COMM_WORLD#0 at train.py:5 in step 03010 axis 21 [2 1 1 2] [0 1 1 2]\n",
             "alone of MPI_COMM_WORLD#0",
             "rank 0/3 0 a Some MPI, NCCL1 exited with status 0 then\nSomething is not shown.\nstep 102 then\n",
             "Waitall train.py:50 in step then00 [2 -1 -1 MPI_COMM_WORLD/split0@2 0] [0 1 9 MPI_COMM_WORLD -1]\n",
             " - 20  then then waited then\n",
             " - 20  then never\n",
             "MPI_COMM_WORLD#101 alltoallv float64[3, 8]",
             "< halo.py:7 in exchange < train.py:30 in main waited never 15message truncated",
             "truncated 1 2 18446744073709551615 4 5 6",
             "MPI_COMM_WORLD#102 bcast byte[455]",
             "MPI_COMM_WORLD#103 allreduce float32[455]",
             "-#-1 allreduce float32[3]",
         }) {
        EXPECT_CONTAINS(text, expected);
    }
    EXPECT_EQ(file.trace().labels, std::vector<std::string>{awkward_label});
    EXPECT_EQ(file.trace().processes[2].ending.code, SIGTERM);
    EXPECT_EQ(file.trace().parent({1, 105}), (CallRef{1, 103}));
    EXPECT_EQ(file.read_data(payload_of(file.trace(), {2, 102}).input_key), rich_job_data());
    EXPECT_EQ(number("SELECT count(*) FROM data"), 1) << "three ranks recorded the same data";
    EXPECT_EQ(file.read_data(12345), std::nullopt);
    EXPECT_FALSE(fs::exists(folder_of(path)));
}

// The files in version_1/ are two recordings of the same job. They must never be made anew.
TEST_F(Fold, OpensFormatVersion1Whole) {
    record_rich_job(path);
    fs::copy(VERSION_1_FOLDER, scratch / "old", fs::copy_options::recursive);
    for (const char* name : {"old/trace.db", "old/spool.db"}) {
        const TraceFile file{scratch / name};
        EXPECT_EQ(describe(file.trace(), false), loaded(false)) << name;
        EXPECT_EQ(file.read_data(payload_of(file.trace(), {0, 102}).input_key), rich_job_data()) << name;
    }
}

TEST_F(Fold, WritesATraceThatLoadsAsItWas) {
    record_rich_job(path);
    Trace trace = TraceFile{path}.trace();
    trace.command = std::string(10'000, 'x');
    trace.gaps = {{GapKind::untraced, "A gap."}};
    trace.processes[0].calls.set_exit(5, int64_t{1} << 60);
    write_trace(path, trace);
    EXPECT_EQ(loaded(), describe(trace));
    EXPECT_EQ(spool::owner_of(path, "run-1"), spool::Owner::this_run);
    EXPECT_EQ(spool::owner_of(path, "run-2"), spool::Owner::other_run);
}

TEST_F(Fold, LeavesTheOldFileWhenWritingIsCancelled) {
    record_rich_job(path);
    const std::string before = loaded();
    Trace other;
    other.processes.resize(1);
    EXPECT_EQ(error_of([&] { write_trace(path, other, [](std::string_view, double) { throw Error{"stop"}; }); }),
              "stop");
    EXPECT_EQ(loaded(), before);
    EXPECT_EQ(std::distance(fs::directory_iterator{scratch / ""}, {}), 1);
}

TEST_F(Fold, PutsCallsOnTheMonotonicClock) {
    for (const char* clock : {"counter", "monotonic"}) {
        setenv("LOCKSTEP_CLOCK", clock, 1);
        FakeRank rank{{.trace = scratch / clock}};
        unsetenv("LOCKSTEP_CLOCK");
        const int64_t before_ns = spool::monotonic_ns();
        const spool::Position entry = rank.enter(rank.usual);
        usleep(50'000);
        rank.writer->exit(entry);
        const int64_t longest_ns = spool::monotonic_ns() - before_ns;
        rank.finish();
        const Trace trace = TraceFile{scratch / clock}.trace();
        const int64_t duration_ns = trace.exit_ns({0, 0}).value_or(0) - trace.enter_ns({0, 0});
        EXPECT_GT(duration_ns, 49'900'000) << clock;
        EXPECT_LT(duration_ns, longest_ns + 100'000) << clock;
    }
}

TEST_F(Fold, LiveReadersSeeWhatAFreshOneSees) {
    for (int seed = 0; seed < seed_count(3); ++seed) {
        remove_trace(path);
        std::mt19937 random(seed);
        FakeRank rank{{.trace = path, .max_bytes = seed % 3 == 0 ? 64U << 10 : 1U << 30}};
        TraceFile readers[] = {TraceFile{path}, TraceFile{path}};
        std::vector<spool::Position> open;
        for (int round = 0; round < 30; ++round) {
            rank.calls(random() % 300);
            spool::Context context{rank.world, allreduce(random() % 9), line(round)};
            open.push_back(rank.enter(context));
            std::ranges::shuffle(open, random);
            rank.writer->payload(open.front(), {.sent = {random()}});
            if (random() % 3 != 0) {
                rank.writer->exit(open.back());
                open.pop_back();
            }
            TraceFile& reader = readers[random() % 2];
            ASSERT_TRUE(reader.refresh());
            const Process& seen = reader.trace().processes.at(0);
            ASSERT_EQ(reader.trace().seq({0, seen.calls.size() - 1}), rank.seq - 1) << seed;
            ASSERT_TRUE(reader.trace().running());
        }
        rank.finish();
        for (TraceFile& reader : readers) {
            reader.refresh();
            ASSERT_EQ(describe(reader.trace()), loaded()) << seed;
            EXPECT_FALSE(reader.refresh());
        }
    }
}

TEST_F(Fold, StaysSmallWhenEachFoldFindsFewCalls) {
    std::vector<FakeRank> ranks;
    ranks.reserve(32);
    for (int32_t number = 0; number < 32; ++number)
        ranks.emplace_back(spool::WriterOptions{.trace = path, .rank = number, .world_size = 32});
    for (int round = 0; round < 60; ++round) {
        for (FakeRank& rank : ranks) rank.calls(10);
        fold(path);
    }
    ranks.clear();
    EXPECT_TRUE(fold(path).finished);
    write_trace(scratch / "at once.db", TraceFile{path}.trace());
    EXPECT_LE(fs::file_size(path), fs::file_size(scratch / "at once.db") * 6 / 5);
}

TEST_F(Fold, KeepsTheTraceWithinTheCapWhateverTheJobMakes) {
    constexpr uint64_t cap = 1 << 20;
    FakeRank rank{{.trace = path, .max_bytes = cap}};
    constexpr int rounds = 6000;
    for (int round = 0; round < rounds; ++round) {
        const CommKind kind = round % 2 == 0 ? CommKind::intra : CommKind::persistent_request;
        const auto made =
            rank.writer->open_comm_end({.identity = 2U + round, .kind = kind, .parent = 1, .parent_seq = round});
        const Fingerprint call = kind == CommKind::intra ? Fingerprint{.op = Op::comm_free} : allreduce(round);
        spool::Context context{made, call, line(round), std::to_string(round)};
        const spool::Position entry = rank.writer->enter(context, 0);
        rank.writer->payload(entry, {.input_key = rank.writer->store_data(noise(100, round))});
        rank.writer->exit(entry);
        rank.writer->step();
        // Now and then the fold is so late that the spool has lapped it.
        if (round % 200 == 0 && round / 1500 != 1) {
            ASSERT_EQ(fold(path).problems, std::vector<std::string>{});
        }
    }
    rank.finish();
    const TraceFile file{path};
    const Process& process = file.trace().processes.at(0);
    // The totals have a row for each of the program's lines, which no cap takes away.
    const int64_t totals_bytes =
        store::open_trace_database(path)->number("SELECT length(state) FROM checker").value_or(0);
    EXPECT_LE(totals_bytes, rounds * 64);
    EXPECT_LE(fs::file_size(path) - totals_bytes, cap);
    EXPECT_TRUE(has_gap(process, GapKind::history_dropped));
    EXPECT_GT(process.calls.size(), 100U);
    EXPECT_EQ(file.trace().fingerprint({0, process.calls.size() - 101}).primary()->count, rounds - 101);
    EXPECT_EQ(file.read_data(payload_of(file.trace(), {0, process.calls.size() - 1}).input_key),
              noise(100, rounds - 1));
}

TEST_F(Fold, ForgetsCommunicatorsWhoseEndWasOverwritten) {
    FakeRank rank{{.trace = path, .max_bytes = 64 << 10}};
    constexpr uint32_t laps = 12, comms_per_lap = 60;
    for (uint32_t lap = 0; lap < laps; ++lap) {
        for (uint32_t comm = 0; comm < comms_per_lap; ++comm) {
            spool::Context context{rank.writer->open_comm_end({.identity = 2 + lap * comms_per_lap + comm}),
                                   allreduce(1)};
            rank.writer->exit(rank.writer->enter(context, 0));
        }
        rank.writer->enter(rank.usual, rank.seq++);
        ASSERT_EQ(fold(path).problems, std::vector<std::string>{});
        rank.calls(5000);
    }
    rank.finish();
    const TraceFile file{path};
    EXPECT_LE(file.trace().comms.size(), threshold::remembered_idle_requests + 2 * comms_per_lap);
    EXPECT_LT(file.run().statistics().ranks.at(0).total_ns, file.trace().processes.at(0).last_seen_ns);
}

TEST_F(Fold, KeepsNoHistoryOfFreedCommunicators) {
    FakeRank rank{{.trace = path, .max_bytes = 256 << 10}};
    for (uint32_t epoch = 0; epoch < 40; ++epoch) {
        const spool::CommEndPtr copy = rank.writer->open_comm_end({.identity = 2 + epoch});
        spool::Context call{copy, allreduce(1)}, last_call{copy, {.op = Op::comm_free}};
        for (int64_t seq = 0; seq <= 600; ++seq)
            rank.writer->exit(rank.writer->enter(seq < 600 ? call : last_call, seq));
        ASSERT_EQ(fold(path).problems, std::vector<std::string>{});
    }
    rank.finish();
    EXPECT_LT(TraceFile{path}.trace().call_count(), (256 << 10) / 32 + 1000);
}

TEST_F(Fold, KeepsEachStepBesideItsCallWhileHistoryIsDropped) {
    FakeRank rank{{.trace = path, .max_bytes = 512 << 10}};
    spool::Context context{nullptr, allreduce(1), line(1)};
    for (int round = 0; round < 20'000; ++round) {
        rank.writer->exit(rank.writer->enter(context, 0));
        rank.writer->step();
        if (round % 777 == 0) {
            ASSERT_EQ(fold(path).problems, std::vector<std::string>{});
        }
    }
    rank.finish();
    const TraceFile file{path};
    const Process& process = file.trace().processes.at(0);
    ASSERT_TRUE(has_gap(process, GapKind::history_dropped));
    // The cut may fall between a call and its step.
    const size_t first = process.steps.at(0).next_call;
    ASSERT_LE(first, 1U);
    ASSERT_EQ(first + process.steps.size(), process.calls.size() + 1);
    for (size_t step = 0; step < process.steps.size(); ++step) ASSERT_EQ(process.steps[step].next_call, first + step);
}

TEST_F(Fold, FollowsAWriterThatKeepsLappingIt) {
    FakeRank rank{{.trace = path, .max_bytes = 64 << 10}};
    TraceFile live{path};
    {
        std::jthread job{[&](const std::stop_token& stop) {
            for (int64_t round = 0; !stop.stop_requested(); ++round) {
                rank.calls(round * 97 % 1500);
                rank.call({rank.world, allreduce(round)});
                usleep(round * 997 % 20'000);
            }
        }};
        for (int round = 0; round < seed_count(20); ++round) {
            ASSERT_EQ(fold(path).problems, std::vector<std::string>{});
            live.refresh();
            for (const Comm& comm : live.trace().comms) ASSERT_TRUE(comm.members[0].calls.rising());
        }
    }
    rank.calls(1);
    live.refresh();
    EXPECT_EQ(live.trace().seq({0, live.trace().processes.at(0).calls.size() - 1}), rank.seq - 1);
}

TEST_F(Fold, KeepsLargeDataInPiecesAndSaysWhenItCannot) {
    FakeRank rank{{.trace = path, .max_bytes = 4 << 20}};
    const uint64_t key = rank.writer->store_data(noise(200'000, 1));
    const uint64_t empty = rank.writer->store_data({});
    EXPECT_EQ(rank.writer->store_data(noise(500'000, 2)), 0U);
    const TraceFile file{path};
    EXPECT_EQ(file.read_data(key), noise(200'000, 1));
    EXPECT_EQ(file.read_data(empty), std::vector<std::byte>{});
    EXPECT_TRUE(has_gap(file.trace().processes.at(0), GapKind::detail));
}

TEST_F(Fold, KeepsACallWhoseDescriptionIsTooLargeForTheCap) {
    FakeRank rank{{.trace = path, .max_bytes = 64 << 10}};
    const DatatypePtr scattered = make_datatype({.combiner = Combiner::indexed,
                                                 .lengths = std::vector<int64_t>(9000, 1),
                                                 .displacements = std::vector<int64_t>(9000, 0),
                                                 .children = {basic_datatype(Dtype::int32)}});
    spool::Context context{
        rank.world, {.op = Op::bcast, .send = Buffer{.count = 1, .type = scattered}}, line(1), std::string(9000, 'x')};
    rank.writer->payload(rank.enter(context), {.sent = std::vector<uint64_t>(9000)});
    rank.calls(1);
    const Trace trace = TraceFile{path}.trace();
    ASSERT_EQ(trace.call_count(), 2);
    EXPECT_EQ(trace.fingerprint({0, 0}).primary()->type->signature, scattered->signature);
    EXPECT_TRUE(has_gap(trace.processes[0], GapKind::detail));
}

TEST_F(Fold, JudgesAProcessOnAnotherHostByItsHeartbeat) {
    FakeRank{{.trace = path}}.calls(1);
    const auto last_beat = [&](std::chrono::seconds ago) {
        const spool::File file{file_of_rank(0), O_RDWR};
        spool::Header header{};
        file.read(0, &header, sizeof header);
        auto identity = spool::decode<spool::Identity>({header.identity, header.identity_bytes});
        identity.boot = {1};
        identity.start_unix_ns = spool::unix_ns() - std::chrono::nanoseconds{ago}.count();
        const std::string encoded = spool::encode(identity);
        header.identity_bytes = encoded.copy(header.identity, encoded.size());
        header.identity_checksum = spool::checksum(encoded);
        header.word(spool::Live::closed) = 0;
        EXPECT_TRUE(file.write(0, &header, sizeof header));
        fs::last_write_time(file_of_rank(0), fs::file_time_type::clock::now() - ago);
        return TraceFile{path}.trace().processes.at(0).ending.kind;
    };
    EXPECT_EQ(last_beat(std::chrono::minutes{10}), EndKind::killed);
    EXPECT_EQ(last_beat(std::chrono::seconds{1}), EndKind::running) << "it was only stopped, and its spool was kept";
    EXPECT_TRUE(fold(path, true).finished);
    EXPECT_EQ(TraceFile{path}.trace().processes.at(0).ending.kind, EndKind::killed);
}

TEST_F(Fold, MakesAWorldOfEachLaunchAndRestart) {
    const auto start = [&](int32_t rank, const char* launch) {
        FakeRank{{.trace = path, .rank = rank, .world_size = 2, .launch = launch}}.calls(1);
    };
    start(0, "first");
    start(1, "beside it");
    start(1, "first");
    EXPECT_TRUE(fold(path).finished);
    start(0, "beside it");
    start(1, "first");
    start(0, "first");
    const Trace trace = TraceFile{path}.trace();
    std::string worlds;
    for (const Process& process : trace.processes) worlds += std::to_string(process.world);
    EXPECT_EQ(worlds, "001122");
    ASSERT_EQ(trace.comms.size(), 3U);
    for (const Comm& comm : trace.comms) EXPECT_EQ(comm.members[0].calls.size() + comm.members[1].calls.size(), 2U);
}

TEST_F(Fold, ListsTheRanksOfAMissingSpoolWithoutAProcess) {
    FakeRank{{.trace = path, .rank = 1, .world_size = 3}}.calls(1);
    EXPECT_CONTAINS(loaded(), "[0 0 0 0] [1 1 1 0] [2 0 0 0]");
}

TEST_F(Fold, KeepsRanksApartThatClaimOnePlaceInACommunicator) {
    for (const int32_t number : {0, 1}) {
        FakeRank rank{{.trace = path, .rank = number, .world_size = 2}};
        rank.call({rank.writer->open_comm_end({.identity = 9}), allreduce(1)});
    }
    const Trace trace = TraceFile{path}.trace();
    EXPECT_NE(trace.context({0, 0}).comm, trace.context({1, 0}).comm);
    EXPECT_FALSE(trace.comms[trace.context({1, 0}).comm].matchable);
}

TEST_F(Fold, SaysSoWhenATraceHasLostItsSpool) {
    FakeRank rank{{.trace = path}};
    rank.calls(3);
    EXPECT_FALSE(fold(path).finished);
    fs::copy_file(path, scratch / "copy.db");
    const Trace copy = TraceFile{scratch / "copy.db"}.trace();
    EXPECT_EQ(copy.call_count(), 3);
    EXPECT_EQ(copy.processes[0].ending.kind, EndKind::unknown);
    EXPECT_TRUE(has_gap(copy.processes[0], GapKind::cut_short));
}

TEST_F(Fold, ARecordingOwnsTheNameUntilItFinishes) {
    Recording recording{path, "run-1", "mpirun ./app", false};
    EXPECT_EQ(recording.step().processes, 0);
    EXPECT_CONTAINS(error_of([&] { Recording(path, "run-2", "", false); }), "belongs to another run");
    EXPECT_CONTAINS(error_of([&] { Recording(path, "run-2", "", true); }), "a running job");
    FakeRank rank{{.trace = path}};
    const uint64_t idle = recording.step().activity;
    EXPECT_EQ(recording.step().processes, 1);
    rank.calls(1);
    EXPECT_NE(recording.step().activity, idle);
    rank.finish();
    EXPECT_FALSE(fold(path).finished) << "another launch may follow";
    EXPECT_TRUE(recording.finish().finished);
    EXPECT_EQ(TraceFile{path}.trace().command, "mpirun ./app");
    EXPECT_CONTAINS(error_of([&] { Recording(path, "run-2", "", false); }), "belongs to another run");
    const Recording next{path, "run-2", "", true};
    EXPECT_EQ(TraceFile{path}.trace().call_count(), 0);
}

TEST_F(Fold, MergesSpoolsAndFinishedTracesAlike) {
    record_rich_job(path);
    fs::create_directories(scratch / "a/job.db.spool");
    fs::create_directories(scratch / "b/job.db.spool");
    for (const int rank : {0, 1, 2}) fs::copy(file_of_rank(rank), scratch / (rank < 2 ? "a" : "b") + "/job.db.spool");
    const std::string whole = loaded(false);
    const auto merged = [&] {
        EXPECT_EQ(merge_traces({scratch / "a", scratch / "b/job.db.spool"}, scratch / "all.db", true).hosts, 2);
        const TraceFile file{scratch / "all.db"};
        EXPECT_EQ(file.read_data(payload_of(file.trace(), {2, 102}).input_key), rich_job_data());
        return describe(file.trace(), false);
    };
    EXPECT_EQ(merged(), whole);
    fold(scratch / "a/job.db");
    EXPECT_EQ(merged(), whole);
    fold(scratch / "b/job.db");
    EXPECT_EQ(merged(), whole);
    EXPECT_EQ(merge_traces({path, scratch / "all.db"}, path, false).processes, 3) << "no process counts twice";
}

TEST_F(Fold, StripsDataButKeepsChecksumsUnlessAsked) {
    record_rich_job(path);
    const uint64_t key = payload_of(TraceFile{path}.trace(), {0, 102}).input_key;
    EXPECT_EQ(strip_trace(path, "", false).buffers, 1);
    EXPECT_EQ(TraceFile{path}.read_data(key), std::nullopt);
    EXPECT_CONTAINS(loaded(), "4 5 6 data 0\n");
    EXPECT_EQ(strip_trace(path, "", true).buffers, 0);
    EXPECT_CONTAINS(loaded(), "15message truncated\n");
}

}  // namespace
}  // namespace lockstep::testing
