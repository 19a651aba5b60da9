// Workers against the serial fold, and skims against a look at all calls at once.
#include <deque>
#include <random>
#include <set>

#include "analysis/checker/checked_run.hpp"
#include "analysis/report.hpp"
#include "spool/fake_rank.hpp"
#include "store/faults.hpp"
#include "store/folder.hpp"
#include "store/lender.hpp"
#include "store/open.hpp"
#include "store/player.hpp"
#include "store/rich_job.hpp"
#include "store/schema.hpp"
#include "store/scratch_trace.hpp"
#include "support/scratch.hpp"
#include "workers/thread_crew.hpp"
#include "workers/wide_run.hpp"

namespace lockstep::testing {
namespace {

namespace fs = std::filesystem;
using test::Mishap;

// A job's spool files under several names at once: for the serial fold, and on each host for the workers.
class Hosts {
public:
    Hosts(int hosts, int workers) : hosts_{hosts} {
        for (int worker = 0; worker < workers; ++worker)
            traces_.push_back(scratch_ / ("host" + std::to_string(worker % hosts) + ".db"));
    }

    [[nodiscard]] std::string source() const { return scratch_ / "source.db"; }
    [[nodiscard]] std::string serial() const { return scratch_ / "serial.db"; }
    [[nodiscard]] const std::string& trace() const { return traces_.front(); }

    // Call it after more processes have begun to record.
    void link() {
        for (const std::string& path : store::spool_files(spool::folder_of(source()))) {
            const fs::path name = fs::path{path}.filename();
            if (!linked_.insert(name).second) continue;
            for (const std::string& each : {serial(), traces_[std::stoi(name) % hosts_]}) {
                fs::create_directories(spool::folder_of(each));
                fs::create_hard_link(path, spool::folder_of(each) / name);
            }
        }
    }

    workers::Report fold(bool job_ended = false) {
        workers::Report report = ThreadCrew{}.fold(traces_, job_ended);
        EXPECT_EQ(report.error, "");
        skimmed_calls += report.skimmed_calls;
        return report;
    }
    [[nodiscard]] const std::vector<std::string>& workers() const { return traces_; }
    [[nodiscard]] bool has_any_spool() const { return std::ranges::any_of(traces_, store::has_spool); }

    int64_t skimmed_calls = 0;

private:
    Scratch scratch_;
    std::vector<std::string> traces_;
    int hosts_;
    std::set<std::string> linked_;
};

class PlayedJob {
public:
    PlayedJob(const Trace& run, Hosts& hosts, uint64_t max_bytes = 1 << 30) {
        EXPECT_TRUE(spool::claim(hosts.source(), "played"));
        // Times in the future keep the real clock out of the verdict.
        const int64_t start_ns = spool::monotonic_ns() + 3'600'000'000'000;
        for (ProcessId id = 0; id < run.processes.size(); ++id)
            players_.push_back(std::make_unique<Player>(run, id, hosts.source(), max_bytes, start_ns));
        hosts.link();
    }

    // Each process writes between half as many and this many entries and exits. Returns false once all have ended.
    bool play(size_t events = 1 << 30) {
        bool more = false;
        for (const auto& player : players_) more |= player->play(events - random_() % (events / 2));
        return more;
    }

private:
    std::mt19937 random_{1};
    std::vector<std::unique_ptr<Player>> players_;
};

std::string text_of(const Statistics& statistics) {
    std::string text;
    for (const auto* rows : {&statistics.by_site, &statistics.by_comm, &statistics.by_op}) {
        for (const TimeRow& row : *rows) {
            for (const int64_t number : {row.calls, row.bytes, row.total_ns, row.waiting_ns, row.longest_ns})
                text.append(std::to_string(number)).append(" ");
            text.append(row.name).append("\n");
        }
    }
    for (const RankTime& rank : statistics.ranks) {
        for (const int64_t number : {rank.total_ns, rank.waiting_ns, rank.last_arrivals, rank.caused_ns})
            text.append(std::to_string(number)).append(" ");
    }
    return text;
}

std::string verdict_of(const std::string& path) {
    const TraceFile file{path};
    const Excerpt& verdict = *file.run().verdict();
    return report_text(verdict.trace, verdict.analysis, {.all = true}) + text_of(file.run().statistics());
}

// Without rounds or skims.
std::string verdict_at_once(const std::string& path) {
    const TraceFile file{path};
    const Analysis analysis = analyse(file.trace());
    return report_text(file.trace(), analysis, {.all = true}) + text_of(compute_statistics(file.trace(), analysis));
}

std::string calls_of(const std::string& path) { return describe(TraceFile{path}.trace()); }

void expect_pages_of_whole_columns(const std::string& path) {
    const TraceFile file{path};
    const CheckedRun& run = file.run();
    int64_t calls = 0, columns = 0, columns_at_once = 0;
    for (size_t index = 0; index < run.page_count(); ++index) {
        const std::shared_ptr<const Excerpt> page = run.page(index);
        for (const Process& process : page->trace.processes) calls += process.calls.size();
        for (const Alignment& alignment : page->analysis.alignments) columns += alignment.columns();
    }
    for (const Alignment& alignment : analyse(file.trace()).alignments) columns_at_once += alignment.columns();
    EXPECT_EQ(calls, file.trace().call_count());
    EXPECT_EQ(columns, columns_at_once);
}

TEST(Workers, SkimmingChangesNoFindingAndNoStatistic) {
    constexpr auto mishaps = static_cast<uint32_t>(Mishap::count_of_mishaps);
    const uint32_t runs = test::long_run_count(mishaps);
    uint32_t runs_with_skims = 0;
    for (uint32_t seed = 0; seed < runs; ++seed) {
        SCOPED_TRACE("seed " + std::to_string(seed));
        const auto mishap = static_cast<Mishap>(seed % mishaps);
        const Trace run = test::wide_run(seed, mishap);
        ASSERT_EQ(analyse(run).findings.empty(), mishap == Mishap::none);
        Hosts hosts{1 + static_cast<int>(seed % 3), 3 + static_cast<int>(seed % 5)};
        PlayedJob job{run, hosts};
        while (job.play(seed / mishaps % 2 == seed % 2 ? 1 << 30 : 1500)) hosts.fold();
        EXPECT_TRUE(hosts.fold().finished);
        EXPECT_FALSE(hosts.has_any_spool());

        const std::string expected = verdict_at_once(hosts.serial());
        EXPECT_EQ(verdict_of(hosts.serial()), expected);
        EXPECT_EQ(verdict_of(hosts.trace()), expected);
        if (mishap <= Mishap::count) expect_pages_of_whole_columns(hosts.trace());
        runs_with_skims += hosts.skimmed_calls > 0 ? 1 : 0;
    }
    EXPECT_GT(runs_with_skims, runs * 2 / 3);
}

TEST(Workers, SendDigestsInPlaceOfTheCallsThatAgree) {
    Hosts hosts{2, 2};
    const Trace run = test::wide_run(1, Mishap::none);
    PlayedJob{run, hosts}.play();
    const workers::Report report = hosts.fold();
    EXPECT_GT(report.skimmed_calls, run.call_count() * 3 / 4);
    EXPECT_EQ(report.files, (std::vector<int64_t>{32, 32}));
    EXPECT_LT(report.traffic.digests, report.traffic.rows / 2);
}

TEST(Workers, FindTheSlowRankAcrossClocksThatDisagree) {
    const Trace skewed = test::wide_run(5, Mishap::slow_rank, 40'000'000), exact = test::wide_run(5, Mishap::slow_rank);
    Hosts hosts{2, 4};
    PlayedJob{skewed, hosts}.play();
    EXPECT_GT(hosts.fold().skimmed_calls, skewed.call_count() / 2);
    EXPECT_EQ(verdict_of(hosts.trace()), verdict_of(hosts.serial()));
    const std::vector<RankTime> ranks = TraceFile{hosts.trace()}.run().statistics().ranks;
    const std::vector<RankTime> truth = compute_statistics(exact, analyse(exact)).ranks;
    const auto slow = std::ranges::max_element(truth, {}, &RankTime::caused_ns) - truth.begin();
    // What lies within the clocks' error is held against nobody.
    for (ptrdiff_t rank = 0; rank < std::ssize(truth); ++rank) EXPECT_LE(ranks[rank].caused_ns, truth[rank].caused_ns);
    EXPECT_GT(ranks[slow].caused_ns, truth[slow].caused_ns / 2);
}

TEST(Workers, TakeTurnsWithSerialFoldsOnARunningJob) {
    for (uint32_t seed = 0; seed < test::long_run_count(6); ++seed) {
        SCOPED_TRACE("seed " + std::to_string(seed));
        const Trace run = test::long_run(3000 + seed, true);
        Hosts hosts{1 + static_cast<int>(seed % 2), 5};
        PlayedJob job{run, hosts};
        hosts.fold();
        for (std::mt19937 random{seed}; job.play(run.processes[0].calls.size() / 2);) {
            if (random() % 3 != 0) {
                EXPECT_FALSE(hosts.fold().finished);
            } else {
                EXPECT_FALSE(fold(hosts.trace()).finished);
            }
        }
        EXPECT_TRUE(hosts.fold().finished);
        EXPECT_TRUE(calls_of(hosts.trace()) == calls_of(hosts.serial()));
        EXPECT_EQ(verdict_of(hosts.trace()), verdict_of(hosts.serial()));
    }
}

TEST(Workers, DropWhatTheSerialFoldDropsUnderTheSizeCap) {
    for (uint32_t seed = 0; seed < test::long_run_count(2); ++seed) {
        SCOPED_TRACE("seed " + std::to_string(seed));
        const bool is_wide = seed % 2 == 0;
        const Trace run = is_wide ? test::wide_run(seed, Mishap::count) : test::long_run(4000 + seed, true);
        Hosts hosts{2, 3};
        PlayedJob job{run, hosts, 64 << 10};
        store::Symbols symbols;
        for (bool more = true; more;) {
            more = job.play(std::max<size_t>(run.processes[0].calls.size() / 3, 1000));
            hosts.fold();
            store::fold_spool(hosts.serial(), symbols, {});
        }
        EXPECT_EQ(verdict_of(hosts.trace()), verdict_of(hosts.serial()));
        EXPECT_TRUE(calls_of(hosts.trace()) == calls_of(hosts.serial()));
        EXPECT_GT(TraceFile{hosts.trace()}.trace().processes.at(0).calls_dropped, 0);
    }
}

TEST(Workers, CarryEveryKindOfRecord) {
    for (const int host_count : {1, 3}) {
        Hosts hosts{host_count, 6};
        record_richer_job(hosts.source(), [&] {
            hosts.link();
            hosts.fold();
            fold(hosts.serial());
        });
        EXPECT_TRUE(hosts.fold().finished);
        // A live recorder refines the counter's rate, perhaps between the two folds.
        const TraceFile file{hosts.trace()};
        EXPECT_EQ(describe(file.trace(), false), describe(TraceFile{hosts.serial()}.trace(), false));
        for (const auto& [call, detail] : file.trace().processes[1].details) {
            EXPECT_TRUE(!detail.payload || file.read_data(detail.payload->input_key) == rich_job_data());
        }
    }
}

TEST(Workers, LoseNothingWhicheverMessageIsTheirLast) {
    const Trace run = test::long_run(7, true);
    std::string expected;
    for (int64_t fatal_message = 1;; ++fatal_message) {
        SCOPED_TRACE("message " + std::to_string(fatal_message));
        const bool is_shared = fatal_message % 2 == 0;
        Hosts hosts{is_shared ? 1 : 2, 3};
        PlayedJob job{run, hosts};
        job.play(1000);
        hosts.fold();
        job.play();
        ThreadCrew doomed;
        doomed.fatal_message = fatal_message;
        if (doomed.fold(hosts.workers()).error.empty()) break;
        EXPECT_TRUE(is_shared && fatal_message % 4 == 0 ? fold(hosts.trace()).finished : hosts.fold().finished);
        EXPECT_FALSE(hosts.has_any_spool());
        const auto outcome = [](const std::string& path) {
            return describe(TraceFile{path}.trace(), false) + faults_in(path);
        };
        if (expected.empty()) expected = outcome(hosts.serial());
        EXPECT_TRUE(outcome(hosts.trace()) == expected);
    }
    EXPECT_NE(expected, "");
}

TEST(Workers, ReportTheRanksThatNoneSeesAndJudgeAfreshOnceTheyCome) {
    Hosts hosts{2, 2};
    const Trace run = test::wide_run(2, Mishap::count);
    PlayedJob{run, hosts}.play();
    const workers::Report report = ThreadCrew{}.fold({hosts.trace()});
    ASSERT_EQ(report.problems.size(), 1U);
    EXPECT_CONTAINS(report.problems[0], "no worker sees a spool file of ranks 1,3,5");
    EXPECT_TRUE(hosts.fold().finished);
    EXPECT_EQ(faults_in(hosts.trace()), faults_in(run, analyse(run)));
}

TEST(Workers, AHelpersTroubleStopsTheFoldAndIsTold) {
    Hosts hosts{2, 2};
    record_rich_job(hosts.source());
    hosts.link();
    const std::string folder = spool::folder_of(hosts.workers()[1]);
    fs::rename(folder, folder + ".away");
    std::ofstream{folder} << "no folder";
    EXPECT_CONTAINS(ThreadCrew{}.fold(hosts.workers()).error, "worker 0 on ");
    fs::remove(folder);
    fs::rename(folder + ".away", folder);
    EXPECT_TRUE(hosts.fold().finished);
    EXPECT_EQ(calls_of(hosts.trace()), calls_of(hosts.serial()));
}

TEST(Loans, AreNotTakenBackOnceAnotherFoldHasBeenAtTheProcess) {
    const Scratch scratch;
    const std::string trace = scratch / "job.db";
    FakeRank rank{{.trace = trace}};
    rank.calls(10);
    fold(trace);
    rank.calls(10);

    std::deque<std::string> pieces;
    store::RowSender out{[&](std::string piece) { pieces.push_back(std::move(piece)); }};
    store::RowReceiver in{[&] {
        std::string piece = std::move(pieces.front());
        pieces.pop_front();
        return piece;
    }};
    const auto database = store::open_trace_database(trace);
    const store::FoldTask tasks[] = {{store::spool_files(spool::folder_of(trace)).at(0), 0}};
    store::Lender lender{*database, tasks};
    lender.lend(std::vector<size_t>{0}, out);
    store::ScratchTrace borrowed{trace, false, in};
    ASSERT_TRUE(borrowed.fold_next());
    borrowed.deliver(out);

    rank.calls(10);
    fold(trace);
    int64_t revision = store::read_run(*database).revision;
    const store::Roster roster{*database};
    store::CommTable comms{*database, revision, roster};
    store::Symbols symbols;
    EXPECT_FALSE(lender.take_back({*database, revision, comms, symbols}, 0, in).at(0).has_value());
    EXPECT_FALSE(lender.helper_holds(0, {0, 1}));
    EXPECT_EQ(TraceFile{trace}.trace().call_count(), 30);
}

}  // namespace
}  // namespace lockstep::testing
