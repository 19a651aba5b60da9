// --max-size holds for the trace, its journal and the spools together, at every moment.
#include <sys/syscall.h>

#include <random>

#include "spool/fake_rank.hpp"
#include "store/fold.hpp"
#include "support/scratch.hpp"

namespace {

std::function<void()> at_each_sync;

}  // namespace

// SQLite calls this once it has written a transaction's pages, and before it removes the journal.
extern "C" __attribute__((visibility("default"))) int fdatasync(int descriptor) {
    if (at_each_sync) at_each_sync();
    return static_cast<int>(syscall(SYS_fdatasync, descriptor));
}

namespace lockstep::testing {
namespace {

namespace fs = std::filesystem;

struct Workload {
    const char* name;
    void (*round)(FakeRank& rank, int64_t round);
};

void call_with_data(FakeRank& rank, int64_t round, size_t bytes) {
    std::mt19937 random(round * 2 + rank.world->member);
    std::vector<std::byte> data(bytes);
    for (std::byte& byte : data) byte = static_cast<std::byte>(random());
    const spool::Position entry = rank.enter(rank.usual);
    rank.writer->payload(entry, {.input_key = rank.writer->store_data(data)});
    rank.writer->exit(entry);
}

constexpr Workload workloads[] = {
    {"RepeatedCalls", [](FakeRank& rank, int64_t) { rank.calls(10); }},
    {"NewCounts",
     [](FakeRank& rank, int64_t round) {
         rank.call({rank.world, allreduce(round), line(1)});
     }},
    {"NewLabels",
     [](FakeRank& rank, int64_t round) {
         rank.call({rank.world, allreduce(1), line(1), "step " + std::to_string(round)});
         rank.writer->step();
     }},
    {"NewCommunicators",
     [](FakeRank& rank, int64_t round) {
         const auto identity = static_cast<uint64_t>(2 + round);
         spool::Context last{
             rank.writer->open_comm_end({.identity = identity, .member = rank.world->member, .size = 2}),
             {.op = Op::comm_free}};
         rank.writer->exit(rank.writer->enter(last, 0));
     }},
    {"ManyChecksums",
     [](FakeRank& rank, int64_t round) {
         // On no communicator, since the latest calls on each are kept whatever they take.
         spool::Context alone{nullptr, allreduce(1), line(1)};
         const spool::Position entry = rank.enter(alone);
         rank.writer->payload(entry, {.sent = std::vector<uint64_t>(140, ~static_cast<uint64_t>(round))});
         rank.writer->exit(entry);
     }},
    {"SmallData", [](FakeRank& rank, int64_t round) { call_with_data(rank, round, 8); }},
    {"MediumData", [](FakeRank& rank, int64_t round) { call_with_data(rank, round, 2100); }},
    {"LargeData", [](FakeRank& rank, int64_t round) { call_with_data(rank, round, 20'000); }},
};

class SizeCap : public ::testing::TestWithParam<Workload> {
protected:
    void TearDown() override { at_each_sync = nullptr; }

    void measure() {
        uintmax_t bytes = 0;
        for (const auto& entry : fs::recursive_directory_iterator{scratch / ""})
            bytes += entry.is_regular_file() ? entry.file_size() : 0;
        peak = std::max(peak, bytes);
        journals_seen += fs::exists(path + "-journal") ? 1 : 0;
    }

    Scratch scratch;
    std::string path = scratch / "job.db";
    uintmax_t peak = 0;
    int journals_seen = 0;
};
INSTANTIATE_TEST_SUITE_P(Jobs, SizeCap, ::testing::ValuesIn(workloads),
                         [](const auto& workload) { return workload.param.name; });

TEST_P(SizeCap, HoldsAtThePeak) {
    const char* const wanted = std::getenv("LOCKSTEP_MAX_SIZE");
    const uint64_t cap = spool::parse_max_size(wanted != nullptr ? wanted : "512K");
    at_each_sync = [this] { measure(); };
    std::vector<FakeRank> ranks;
    for (const int32_t number : {0, 1}) {
        ranks.emplace_back(spool::WriterOptions{
            .trace = path, .rank = number, .world_size = 2, .max_bytes = cap, .keeps_stacks = true});
    }
    int64_t round = 0;
    // Folds that keep up, that only just do, and that come too late.
    for (const double laps : {0.3, 0.3, 0.3, 0.3, 0.7, 0.7, 0.7, 1.5, 0.7, 0.3, 1.5}) {
        const double goal = spool_state(path).laps.begin()->second + laps;
        for (spool::Position head = 0; spool_state(path).laps.begin()->second < goal; head = ranks[0].writer->head()) {
            while (ranks[0].writer->head() < head + 256) {
                for (FakeRank& rank : ranks) GetParam().round(rank, round);
                ++round;
            }
        }
        ASSERT_EQ(fold(path).problems, std::vector<std::string>{});
    }
    ranks.clear();
    EXPECT_TRUE(fold(path).finished);
    RecordProperty("percent_of_cap", static_cast<int>(peak * 50 / cap));
    EXPECT_GT(journals_seen, 0);
    EXPECT_LE(peak, 2 * cap);
    EXPECT_GT(peak, cap);
}

}  // namespace
}  // namespace lockstep::testing
