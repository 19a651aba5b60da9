#include <gtest/gtest.h>

#include <random>

#include "analysis/checker/checked_run.hpp"
#include "analysis/long_run.hpp"
#include "analysis/report.hpp"
#include "analysis/scene.hpp"

namespace lockstep::test {
namespace {

// Hands out a trace's calls as a store would while the job runs.
class GrowingRun {
public:
    explicit GrowingRun(Trace whole) : whole_{std::move(whole)}, ends_(whole_.processes.size()) {
        lost_.resize(ends_.size());
    }

    [[nodiscard]] const Trace& whole() const { return whole_; }
    void lose(ProcessId process, CallNumber first, CallNumber end) {
        lost_[process] = lost_[process] | NumberSet{first, end};
    }

    // Returns false once all calls are there.
    bool grow(std::mt19937& random) {
        bool more = false;
        for (ProcessId id = 0; id < ends_.size(); ++id) {
            const int64_t all = whole_.processes[id].calls.size();
            ends_[id] = std::min<int64_t>(all, ends_[id] + random() % (all / 4 + 2));
            more |= ends_[id] < all;
        }
        return more;
    }

    [[nodiscard]] CallSource source() const {
        CallSource made{.load_within = [this](const CallSet& calls, const NumberSet& comms, const MessageSet&,
                                              int64_t) { return excerpt(calls, comms); }};
        for (ProcessId id = 0; id < ends_.size(); ++id) made.stored.push_back(NumberSet{0, ends_[id]} - lost_[id]);
        return made;
    }

private:
    [[nodiscard]] Trace excerpt(const CallSet& selected, const NumberSet& more_comms) const {
        Trace part{.fingerprints = whole_.fingerprints, .sites = whole_.sites};
        std::vector<CommId> comm_ids(whole_.comms.size(), no_id);
        for (ProcessId id = 0; id < ends_.size(); ++id) {
            for (const auto [first, end] : selected[id].runs()) {
                for (CallRef call{id, static_cast<CallIndex>(first)}; call.index < end; ++call.index) {
                    if (const CommId comm = whole_.context(call).comm; comm != no_id) comm_ids[comm] = 0;
                }
            }
        }
        for (const Comm& comm : whole_.comms) {
            if (comm_ids[comm.number] == no_id && !more_comms.contains(comm.number)) continue;
            comm_ids[comm.number] = part.comms.size();
            part.comms.push_back({.number = comm.number, .name = comm.name});
            for (const Member& member : comm.members)
                part.comms.back().members.push_back({member.world_rank, member.process});
        }
        for (ProcessId id = 0; id < ends_.size(); ++id) add_process(part, id, selected[id], comm_ids);
        return part;
    }

    void add_process(Trace& part, ProcessId id, const NumberSet& selected, const std::vector<CommId>& comm_ids) const {
        const Process& from = whole_.processes[id];
        const bool ended = ends_[id] == from.calls.size();
        Process& process = part.processes.emplace_back(Process{.rank = from.rank, .world_size = from.world_size});
        if (ended) process.ending = from.ending;
        process.last_seen_ns = ended ? from.last_seen_ns : from.calls.enter_ns(ends_[id]);
        process.numbers = selected - lost_[id];
        process.calls_left_out = (NumberSet{0, ends_[id]} - lost_[id]).size() - process.numbers.size();
        const NumberSet missing = selected & lost_[id];
        for (const auto [first, end] : missing.runs()) process.losses.push_back(process.numbers.count_below(first));
        std::vector<ContextId> context_ids(from.contexts.size(), no_id);
        for (const auto [first, end] : process.numbers.runs()) {
            for (CallRef call{id, static_cast<CallIndex>(first)}; call.index < end; ++call.index) {
                ContextId& context = context_ids[from.calls.context(call.index)];
                if (context == no_id) {
                    context = process.contexts.size();
                    CommId& comm = process.contexts.emplace_back(whole_.context(call)).comm;
                    if (comm != no_id) comm = comm_ids[comm];
                }
                const CallRef copy = part.add_call(id, context, whole_.seq(call), whole_.enter_ns(call));
                const std::optional<int64_t> exit_ns = whole_.exit_ns(call);
                if (exit_ns && *exit_ns <= process.last_seen_ns) process.calls.set_exit(copy.index, *exit_ns);
                if (const CallDetail* const detail = whole_.detail(call)) {
                    // A device's checksums come a while after the exit.
                    const bool delivered = ended || call.index + 20 < ends_[id];
                    process.details[copy.index] =
                        delivered ? *detail : CallDetail{.payload = Payload{.incomplete = true}};
                }
            }
        }
    }

    Trace whole_;
    std::vector<CallNumber> ends_;
    CallSet lost_;
};

CheckedRun check_in_pieces(GrowingRun& run, uint32_t seed) {
    constexpr int64_t page_calls = 2000;
    std::mt19937 random{seed};
    Checker checker;
    std::vector<Page> pages;
    for (bool more = true; more;) {
        more = run.grow(random);
        checker = Checker{checker.state()};
        while (checker.take_round(run.source(), 1, 500 + random() % 20'000)) {
            if (std::optional<Page> page = checker.take_full_page(page_calls)) pages.push_back(*page);
        }
    }
    return {checker, run.source(), {pages.size(), [pages](size_t index) { return pages[index]; }}};
}

std::string report_of(const Trace& trace, const Analysis& analysis) {
    return report_text(trace, analysis, {.all = true});
}

std::string sums_of(const Statistics& statistics) {
    std::string text;
    for (const TimeRow& row : statistics.by_site) {
        text += row.name + " " + std::to_string(row.calls) + " " + std::to_string(row.bytes) + " " +
                std::to_string(row.total_ns) + " " + std::to_string(row.waiting_ns) + "\n";
    }
    for (const RankTime& rank : statistics.ranks) text += std::to_string(rank.caused_ns) + "\n";
    return text;
}

TEST(Checker, GivesTheSameReportAndStatisticsInPiecesAsAtOnce) {
    for (uint32_t seed = 0; seed < long_run_count(40); ++seed) {
        GrowingRun run{long_run(seed, seed % 8 != 0)};
        const Analysis at_once = analyse(run.whole());
        const CheckedRun checked = check_in_pieces(run, seed);
        const Excerpt& in_pieces = *checked.verdict();
        EXPECT_EQ(report_of(in_pieces.trace, in_pieces.analysis), report_of(run.whole(), at_once)) << "seed " << seed;
        EXPECT_EQ(sums_of(checked.statistics()), sums_of(compute_statistics(run.whole(), at_once))) << "seed " << seed;
    }
}

// A loop over two communicators, with NaNs that come and go or stay, and at some point a replica that drifts.
Scene loop_with_nans(uint32_t seed) {
    constexpr int32_t ranks = 3, lines = 4, turns = 6000;
    std::mt19937 random{seed};
    Scene scene{ranks};
    const CommId pair = scene.comm("pair", {1, 2});
    Fingerprint gradients = allreduce(items(1));
    gradients.subject = std::make_shared<const Subject>(Subject{.parameters = {"weight"}});
    const uint64_t drift_from = random() % (2 * turns);
    int32_t turns_left[ranks][lines] = {};
    for (uint64_t turn = 0; turn < turns; ++turn) {
        if (random() % 300 == 0)
            turns_left[random() % ranks][random() % lines] = random() % 4 == 0 ? random() % 2000 : 1;
        for (int32_t line = 0; line < lines; ++line) {
            if (line == 3 && turn % (seed % 2 == 0 ? 1 : 700) != 0) continue;
            for (int32_t rank = line == 1 ? 1 : 0; rank < ranks; ++rank) {
                scene.now_ns[rank] = static_cast<int64_t>(turn * lines + line) * 2000;
                const CallRef call = scene.call(rank, gradients, line + 1, {.comm = line == 1 ? pair : 0});
                Payload& payload = scene.payload(call);
                payload.input_has_nan = turns_left[rank][line]-- > 0;
                if (line == 0) payload.parameters = {turn + (rank == 1 && turn >= drift_from ? turns : 0)};
            }
        }
    }
    scene.finish();
    return scene;
}

TEST(Checker, FindsTheSameNansAndDriftInPiecesAsAtOnce) {
    for (uint32_t seed = 0; seed < long_run_count(4); ++seed) {
        GrowingRun run{loop_with_nans(seed).trace()};
        const Analysis at_once = analyse(run.whole());
        const Excerpt in_pieces = *check_in_pieces(run, seed).verdict();
        EXPECT_GT(at_once.count(Severity::warning), 4) << "seed " << seed;
        EXPECT_EQ(report_of(in_pieces.trace, in_pieces.analysis), report_of(run.whole(), at_once)) << "seed " << seed;
        EXPECT_LT(in_pieces.trace.processes[1].calls.size(), run.whole().processes[1].calls.size()) << "seed " << seed;
    }
}

TEST(Checker, LostCallsAccuseNoCorrectProgram) {
    for (uint32_t seed = 0; seed < long_run_count(40); ++seed) {
        GrowingRun run{long_run(seed, false)};
        std::mt19937 random{seed};
        for (int losses = 1 + random() % 6; losses > 0; --losses) {
            const ProcessId process = random() % run.whole().processes.size();
            const CallNumber last = run.whole().processes[process].calls.size() - 1;
            const CallNumber first = random() % 3 == 0 ? 0 : random() % last;
            run.lose(process, first, std::min<CallNumber>(last, first + 1 + random() % last));
        }
        const Excerpt verdict = *check_in_pieces(run, seed).verdict();
        EXPECT_EQ(verdict.analysis.count(Severity::error) + verdict.analysis.count(Severity::warning), 0)
            << "seed " << seed << "\n"
            << report_of(verdict.trace, verdict.analysis);
    }
}

Scene loop_with_a_skip(int32_t rounds) {
    Scene scene{3};
    for (int32_t round = 0; round < rounds; ++round) {
        for (int32_t rank = 0; round == 10 && rank < 2; ++rank) scene.call(rank, bcast(items(1)), 1);
        scene.all(allreduce(items(1)), 2);
        scene.all(allreduce(items(1), ReduceOp::max), 3);
    }
    scene.finish();
    return scene;
}

TEST(Checker, ASkipAmongLostCallsIsNotPinnedOnALaterCall) {
    GrowingRun run{loop_with_a_skip(500).trace()};
    for (ProcessId process = 0; process < 3; ++process) run.lose(process, 0, 200 + 31 * process);
    const Excerpt verdict = *check_in_pieces(run, 1).verdict();
    ASSERT_EQ(verdict.analysis.count(Severity::error), 1);
    const Finding& finding = verdict.analysis.findings.front();
    EXPECT_EQ(finding.suspects, std::vector{2});
    EXPECT_FALSE(finding.call);
    EXPECT_EQ(finding.title, "ranks out of step on world by #262");
}

TEST(Checker, KeepsFewCallsOfALongRun) {
    GrowingRun run{loop_with_a_skip(30'000).trace()};
    const Excerpt verdict = *check_in_pieces(run, 1).verdict();
    EXPECT_EQ(verdict.analysis.findings.at(0).title, "missing rank in Bcast #20 on world");
    EXPECT_EQ(verdict.trace.call_count(), run.whole().call_count());
    EXPECT_LT(verdict.trace.processes[0].calls.size(), 1000U);
}

TEST(Pages, HoldEveryCallOnceAndInLineWithItsPeers) {
    GrowingRun run{loop_with_a_skip(30'000).trace()};
    const CheckedRun checked = check_in_pieces(run, 1);
    ASSERT_GT(checked.page_count(), 2U);
    NumberSet seen;
    uint32_t columns = 0;
    for (size_t index = 0; index < checked.page_count(); ++index) {
        const std::shared_ptr<const Excerpt> page = checked.page(index);
        EXPECT_TRUE((seen & page->trace.processes[2].numbers).empty());
        seen = seen | page->trace.processes[2].numbers;
        columns += page->analysis.alignments.at(0).columns();
        EXPECT_EQ(page->analysis.findings.at(0).column, index == 0 ? 20 : no_id);
    }
    EXPECT_EQ(seen, (NumberSet{0, run.whole().processes[2].calls.size()}));
    EXPECT_EQ(columns, analyse(run.whole()).alignments[0].columns());

    const size_t last = checked.page_count() - 1;
    const std::shared_ptr<const Excerpt> end = checked.pages_with_verdict(last - 1, last);
    EXPECT_EQ(report_of(end->trace, end->analysis), report_of(run.whole(), analyse(run.whole())));
    EXPECT_EQ(checked.page_of(checked.verdict()->analysis.findings[0].call), 0U);
    EXPECT_EQ(checked.page_of(CallRef{0, checked.verdict()->trace.processes[0].calls.size() - 1}), last);
}

}  // namespace
}  // namespace lockstep::test
