// Loading some of a trace's calls, and dropping history around the calls that are to stay.
#include "store/excerpt.hpp"

#include <map>
#include <random>

#include "spool/fake_rank.hpp"
#include "store/data.hpp"
#include "store/folder.hpp"
#include "store/merge.hpp"
#include "store/open.hpp"
#include "store/process_fold.hpp"
#include "store/rich_job.hpp"
#include "store/schema.hpp"
#include "support/scratch.hpp"

namespace lockstep::testing {
namespace {

using namespace store;
using Indexes = std::vector<CallIndex>;

NumberSet only(std::initializer_list<int64_t> numbers) {
    NumberSet set;
    for (const int64_t number : numbers) set.add(number);
    return set;
}

std::vector<std::byte> data_of(int64_t round) { return std::vector<std::byte>(20 + round, std::byte{7}); }

class Excerpt : public ::testing::Test {
protected:
    [[nodiscard]] Trace load(const CallSet& calls, const NumberSet& comms = {}) const {
        return load_excerpt(*open_trace_database(path), calls, comms);
    }
    [[nodiscard]] NumberSet stored() const { return stored_calls(*open_trace_database(path)).at(0); }
    [[nodiscard]] int64_t number(const char* sql) const { return open_trace_database(path)->number(sql).value_or(-1); }

    // Folds the one process, which an earlier fold has met, and leaves what falls due.
    void fold_without_dropping() const {
        const auto database = open_trace_database(path);
        Transaction transaction{*database, Transaction::Kind::write};
        RunRow run = read_run(*database);
        const Roster roster{*database};
        CommTable comms{*database, run.revision, roster};
        Symbols symbols;
        const std::string file = spool_files(spool::folder_of(path)).at(0);
        const auto reader = spool::Reader::open(file, false);
        while (fold_process({*database, run.revision, comms, symbols}, 0, *reader, file).more) {
        }
        comms.make_up_names();
        write_run(*database, run);
        transaction.commit();
    }

    void drop(const NumberSet& keep) const {
        const auto database = open_trace_database(path);
        Transaction transaction{*database, Transaction::Kind::write};
        drop_history(*database, {keep}, {keep});
        EXPECT_FALSE(history_is_due(*database));
        transaction.commit();
    }

    Scratch scratch;
    std::string path = scratch / "job.db";
};

TEST_F(Excerpt, HoldsOnlyWhatItsCallsAndTheWaitsNeed) {
    record_rich_job(path);
    fold(path);
    const Trace trace = load({only({3, 102, 9999})});
    ASSERT_EQ(trace.processes.size(), 3U);
    const Process& first = trace.processes[0];
    EXPECT_EQ(first.numbers, only({3, 102}));
    EXPECT_EQ(first.calls_left_out, 105);
    EXPECT_EQ(first.calls_dropped, 0);
    EXPECT_EQ(first.losses, Indexes{});
    EXPECT_EQ(trace.call_count(), 320);
    EXPECT_EQ(trace.seq({0, 0}), 2);
    EXPECT_EQ(trace.seq({0, 1}), 101);
    EXPECT_EQ(first.details.at(1).error.value_or(CallError{}).code, 15);
    EXPECT_EQ(first.details.size(), 1U);
    ASSERT_EQ(first.steps.size(), 1U);
    EXPECT_EQ(first.steps[0].next_call, 1U);
    EXPECT_EQ(first.contexts.size(), 2U);
    EXPECT_EQ(trace.fingerprints.size(), 2U);
    EXPECT_EQ(trace.comms.size(), 1U);
    EXPECT_TRUE(trace.processes[1].steps.empty());
    EXPECT_TRUE(trace.processes[2].waits.at(0).incomplete);

    const Trace waiting = load({{}, {}, only({1})});
    const Wait& wait = waiting.processes[2].waits.at(0);
    EXPECT_FALSE(wait.incomplete);
    EXPECT_EQ(wait.targets.at(0).call, 0U);
    ASSERT_EQ(waiting.comms.size(), 2U);
    EXPECT_EQ(waiting.comms[0].name, "MPI_COMM_WORLD");
    EXPECT_EQ(waiting.comms[1].parent, 0U);
    EXPECT_EQ(waiting.context({2, 0}).comm, 1U);
    EXPECT_EQ(wait.targets.at(0).comm, 1U);
    EXPECT_EQ(wait.targets.at(1).comm, 0U);
}

TEST_F(Excerpt, AddsTheCommunicatorsAskedFor) {
    record_rich_job(path);
    fold(path);
    const Trace trace = load({}, {2, std::numeric_limits<int64_t>::max()});
    ASSERT_EQ(trace.comms.size(), 2U);
    EXPECT_EQ(trace.comms[1].number, 2);
    EXPECT_EQ(trace.comms[1].name, "alone");
    EXPECT_EQ(trace.comms[1].parent, 0U);
}

TEST_F(Excerpt, AnySelectionAgreesWithTheWhole) {
    std::mt19937 random{1};
    FakeRank rank{{.trace = path}};
    std::vector<spool::Position> open;
    for (int round = 0; round < 60; ++round) {
        rank.calls(random() % 200);
        spool::Context context{rank.world, allreduce(random() % 9), line(round % 5)};
        open.push_back(rank.enter(context));
        rank.writer->payload(open.back(), {.sent = {random()}});
        std::ranges::shuffle(open, random);
        if (random() % 3 != 0) {
            rank.writer->waited(open.back(), rank.writer->ticks());
            rank.writer->exit(open.back());
            open.pop_back();
        }
        for (uint32_t steps = random() % 50; steps > 0; --steps) rank.writer->step();
        if (round % 7 == 0) fold(path);
    }
    rank.finish();
    const Trace whole = TraceFile{path}.trace();
    const Process& all = whole.processes.at(0);
    for (int seed = 0; seed < seed_count(20); ++seed) {
        NumberSet numbers;
        while (numbers.end() < all.calls.size()) {
            const auto first = static_cast<int64_t>(numbers.end() + random() % (2U << seed % 10));
            numbers.add(first, first + static_cast<int64_t>(random() % (2U << seed / 2 % 10)));
        }
        const Trace part = load({numbers});
        const Process& some = part.processes.at(0);
        ASSERT_EQ(some.numbers, numbers & NumberSet(0, all.calls.size()));
        ASSERT_EQ(some.calls.size(), some.numbers.size());
        for (CallIndex call = 0; call < some.calls.size(); ++call) {
            ASSERT_EQ(describe_call(part, {0, call}),
                      describe_call(whole, {0, static_cast<CallIndex>(some.number_of(call))}));
        }
        std::vector<std::pair<int64_t, CallIndex>> expected, found;
        for (const Step& step : all.steps) {
            if (!numbers.contains(std::min(step.next_call, all.calls.size() - 1))) continue;
            expected.emplace_back(step.time_ns, some.numbers.count_below(step.next_call));
        }
        found.reserve(some.steps.size());
        for (const Step& step : some.steps) found.emplace_back(step.time_ns, step.next_call);
        ASSERT_EQ(found, expected) << seed;
    }
}

TEST_F(Excerpt, AnOverrunIsALossAndDeletesNothing) {
    FakeRank rank{{.trace = path, .max_bytes = 64 << 10}};
    rank.calls(100);
    fold(path);
    EXPECT_FALSE(history_is_due(*open_trace_database(path)));
    rank.calls(5000);
    fold_without_dropping();
    EXPECT_TRUE(history_is_due(*open_trace_database(path)));
    EXPECT_EQ(history_limits(*open_trace_database(path)), std::vector<CallNumber>{100});
    const int64_t end = call_ends(*open_trace_database(path)).at(0);
    ASSERT_EQ(stored(), NumberSet(0, end));
    EXPECT_EQ(load({{0, end}}).processes[0].losses, Indexes{100});
    EXPECT_EQ(load({only({90, 110})}).processes[0].losses, Indexes{1});
    EXPECT_EQ(load({{0, 100}}).processes[0].losses, Indexes{});
    EXPECT_EQ(load({{100, end}}).processes[0].losses, Indexes{0});
    EXPECT_EQ(load({{101, end}}).processes[0].losses, Indexes{});

    rank.calls(500);
    fold_without_dropping();
    drop(only({90}));
    EXPECT_EQ(load({stored()}).processes[0].losses, Indexes{1}) << "the loss outlives the call after it";
}

TEST_F(Excerpt, KeptCallsOutliveTheirHistoryWithAllThatTheyNeed) {
    FakeRank rank{{.trace = path, .max_bytes = 1 << 20}};
    fold(path);
    const NumberSet keep = only({5, 6, 140, 700});
    const spool::Position pending = rank.enter(rank.usual);
    std::map<int64_t, std::string> before;
    for (int64_t round = 1; round < 2000; ++round) {
        const auto identity = static_cast<uint64_t>(2 * round);
        const auto parent = rank.writer->open_comm_end({.identity = identity, .parent = 1, .made_at = line(9000)});
        const auto child = rank.writer->open_comm_end({.identity = identity + 1, .parent = identity});
        spool::Context context{child, allreduce(round), line(static_cast<int32_t>(round % 300))};
        rank.writer->step();
        const spool::Position entry = rank.writer->enter(context, 0);
        rank.writer->payload(entry, {.input_key = rank.writer->store_data(data_of(round))});
        rank.writer->exit(entry);
        if (round % 100 != 0 && !keep.contains(round)) continue;
        fold_without_dropping();
        if (keep.contains(round)) before[round] = describe_call(load({only({round})}), {0, 0});
        drop(keep | only({0}));
    }
    rank.writer->exit(pending);
    fold_without_dropping();
    drop(keep | only({0}));

    const int64_t limit = history_limits(*open_trace_database(path)).at(0);
    ASSERT_GT(limit, 1000);
    ASSERT_EQ(stored(), only({0}) | keep | NumberSet(limit, 2000));
    EXPECT_TRUE(load({only({0})}).processes[0].calls.finished(0));
    const Trace trace = load({keep});
    EXPECT_EQ(trace.processes[0].calls_dropped, limit - 5);
    EXPECT_EQ(trace.processes[0].losses, Indexes{});
    EXPECT_EQ(trace.processes[0].steps.size(), 4U);
    EXPECT_EQ(trace.comms.size(), 9U);
    for (CallIndex call = 0; call < 4; ++call) {
        EXPECT_EQ(describe_call(trace, {0, call}), before.at(keep.at(call)));
        const uint64_t key = trace.processes[0].details.at(call).payload.value_or(Payload{}).input_key;
        EXPECT_EQ(read_data(*open_trace_database(path), {key}), data_of(keep.at(call)));
    }
    EXPECT_EQ(load({{5, 701}}).processes[0].losses, (Indexes{2, 3}));

    const int64_t buffers = number("SELECT count(*) FROM data");
    const int64_t comms = number("SELECT count(*) FROM communicators");
    drop(only({6}));
    EXPECT_EQ(stored(), only({6}) | NumberSet(limit, 2000));
    EXPECT_EQ(number("SELECT count(*) FROM data"), buffers - 3);
    EXPECT_EQ(number("SELECT count(*) FROM communicators"), comms - 6);
    EXPECT_EQ(number("SELECT sum(calls) FROM chunks"), stored().size());
    EXPECT_EQ(describe_call(load({only({6})}), {0, 0}), before.at(6));

    std::filesystem::copy(path, scratch / "copy.db");
    EXPECT_EQ(merge_traces({scratch / "copy.db"}, scratch / "merged.db", false).calls, stored().size());
    const auto merged = open_trace_database(scratch / "merged.db");
    EXPECT_EQ(stored_calls(*merged).at(0), stored());
    EXPECT_EQ(load_excerpt(*merged, {only({6})}, {}).fingerprints.at(0).identity(), allreduce(6).identity());
}

TEST_F(Excerpt, AWrittenTraceKeepsItsLosses) {
    record_rich_job(path);
    Trace trace = TraceFile{path}.trace();
    trace.processes[0].losses = {0, 7, 107};
    write_trace(path, trace);
    EXPECT_EQ(TraceFile{path}.trace().processes[0].losses, (Indexes{0, 7, 107}));
}

}  // namespace
}  // namespace lockstep::testing
