#include "cli/job_watch.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <utility>

#include "analysis/checker/checked_run.hpp"
#include "analysis/device_queue.hpp"
#include "analysis/pulse.hpp"
#include "analysis/report.hpp"
#include "analysis/thresholds.hpp"
#include "model/error.hpp"
#include "model/text.hpp"
#include "spool/location.hpp"

namespace lockstep::cli {
namespace {

constexpr double shortest_standstill_seconds = 1e-9 * threshold::shortest_standstill_ns;

// A job that only computes is at no standstill. Nor is one that seemed still because another program was folding it.
bool has_lasting_wait(const Analysis& analysis) {
    return std::ranges::any_of(analysis.waits, [](const Standing& rank) {
        return rank.blocked && rank.for_ns >= threshold::noticeable_wait_ns;
    });
}

bool may_wait_unseen(const Analysis& analysis) {
    return std::ranges::any_of(analysis.waits,
                               [](const Standing& rank) { return rank.last_unseen && is_alive(rank.fate); });
}

// No slow rank can explain a call that runs on all its GPUs.
const Finding* stuck_kernel(const Trace& trace, const Analysis& analysis) {
    const auto found = std::ranges::find_if(analysis.findings, [&](const Finding& finding) {
        return finding.kind == Kind::stuck_call && finding.suspects.empty() && has_started(trace, finding.call);
    });
    return found == analysis.findings.end() ? nullptr : &*found;
}

// A launcher sometimes hangs after such a rank, although all its ranks are gone.
bool has_failed_rank(const Trace& trace) {
    return std::ranges::any_of(trace.processes,
                               [](const Process& rank) { return rank.ending.kind != EndKind::exited; });
}

bool lacks_older_calls(const Trace& trace) {
    return std::ranges::any_of(trace.processes, [](const Process& rank) {
        return std::ranges::count(rank.gaps, GapKind::history_dropped, &Gap::kind) > 0;
    });
}

void print_standings(const std::string& headline, const Trace& trace, const Analysis& analysis) {
    // Unlike fmt::print, this does not throw where the output is on a full disk.
    std::fputs(fmt::format("lockstep: {}\n{}", headline, standstill_text(trace, analysis)).c_str(), stderr);
}

}  // namespace

void say(const std::string& message) { std::fprintf(stderr, "lockstep: %s\n", printable(message).c_str()); }

std::string cause_of(const std::exception& error) {
    return dynamic_cast<const std::bad_alloc*>(&error) != nullptr ? "out of memory" : error.what();
}

bool find_spool(Recording& recording) {
    static std::atomic<bool> lost = false;
    if (lost) return false;
    const std::string before = recording.trace();
    try {
        recording.follow_spool();
        if (recording.trace() != before) say(fmt::format("{} has been moved to {}", before, recording.trace()));
    } catch (const Error& error) {
        lost = true;
        say(fmt::format("warning: {}, so nothing watches the job and there is no report", error.what()));
    }
    return !lost;
}

JobWatch::JobWatch(Recording& recording, Options options)
    : recording_{recording}, options_{std::move(options)}, thread_{&JobWatch::watch, this} {}

JobWatch::~JobWatch() {
    {
        const std::scoped_lock lock{mutex_};
        stopping_ = true;
        wake_.notify_one();
    }
    thread_.join();
}

void JobWatch::note_interrupt() {
    const std::scoped_lock lock{mutex_};
    interrupted_ = true;
    wake_.notify_one();
}

void JobWatch::watch() {
    for (Seconds rest = std::chrono::milliseconds{250};; rest = pace_.rest_after_look()) {
        std::unique_lock lock{mutex_};
        wake_.wait_for(lock, rest, [this] { return interrupted_ || stopping_; });
        const bool interrupted = std::exchange(interrupted_, false);
        if (stopping_ && !interrupted) return;
        lock.unlock();
        recording_.show_life();
        pace_.begin_look();
        try {
            look(interrupted);
        } catch (const std::exception& error) {
            warn_of_blindness(cause_of(error));
        }
    }
}

void JobWatch::warn_of_blindness(const std::string& cause) {
    if (std::exchange(warned_of_blindness_, true)) return;
    say(fmt::format("warning: a hang may go unseen{}, because {} cannot be checked: {}",
                    options_.kill_on_hang ? " by --on-hang kill" : "", recording_.trace(), cause));
}

void JobWatch::fold() {
    try {
        const uint64_t before = std::exchange(folded_activity_, recording_.step().activity);
        only_queues_ &= recording_.is_up_to_date();
        if (!recording_.is_up_to_date() || (before == folded_activity_ && !errors_.any_pending())) return;
        const TraceFile file{recording_.trace(), TraceFile::AsFolded{}};
        const CheckedRun shown = options_.suppressions.applied_to(file.run());
        errors_.note(*shown.verdict(), recording_.trace());
        const WaitGraph& waits = shown.verdict()->analysis.waits;
        if (before != folded_activity_)
            only_queues_ = standstill_ns(waits) > 0 && std::ranges::any_of(waits, &Standing::queued);
    } catch (const std::exception& error) {
        // The ranks may meet the same full disk, and one warning is enough.
        if (std::exchange(warned_of_fold_, true) || !spool::first_to_warn(recording_.trace(), 0)) return;
        say(fmt::format("warning: {} is not kept up to date, so the job is watched through its spool: {}",
                        recording_.trace(), cause_of(error)));
    }
}

void JobWatch::look(bool interrupted) {
    if (!find_spool(recording_)) return;
    const Clock::time_point now = Clock::now();
    const SpoolState spool = spool_state(recording_.trace());
    if (spool.has_blind_spot && options_.kill_on_hang) warn_of_blindness("a process's recording has stopped");
    pace_.note(spool);
    if (spool.processes == 0 || !(interrupted || pace_.may_fold())) return;
    fold();
    // The headers lag by a heartbeat, and the fold may be held up altogether.
    const uint64_t activity = spool.activity + folded_activity_;
    if (interrupted) {
        diagnose([](const Trace& trace, const Analysis& analysis, bool) {
            print_standings("interrupted. Where each rank stood:", trace, analysis);
        });
    } else if (std::exchange(activity_, activity) != activity && !only_queues_) {
        moved_at_ = now;
        next_diagnosis_ = Seconds{std::max(options_.hang_after_seconds, shortest_standstill_seconds)};
        told_ = Told::nothing;
    } else if (const Seconds still_for = now - moved_at_; still_for >= next_diagnosis_ && told_ != Told::hopeless) {
        // The verdict may change with time alone: a rank that has vanished is missed only after a while.
        next_diagnosis_ = still_for * 2;
        diagnose(std::bind_front(&JobWatch::judge_standstill, this, still_for));
    }
}

void JobWatch::diagnose(const Diagnosis& diagnosis) {
    enum class Source : uint8_t { trace, spool, end_of_spool };
    const std::string& path = recording_.trace();
    for (const Source source : {Source::trace, Source::spool, Source::end_of_spool}) {
        if (source == Source::trace && !recording_.is_up_to_date()) continue;
        const bool newest_only = source == Source::end_of_spool;
        try {
            const TraceFile file = source == Source::trace
                                       ? TraceFile{path}
                                       : TraceFile{path, TraceFile::SpoolOnly{.newest_only = newest_only}};
            const CheckedRun shown = options_.suppressions.applied_to(file.run());
            const auto& [trace, analysis] = *shown.verdict();
            return diagnosis(trace, analysis, !newest_only || !lacks_older_calls(trace));
        } catch (const std::exception&) {
            if (newest_only) throw;
        }
    }
}

void JobWatch::judge_standstill(Seconds still_for, const Trace& trace, const Analysis& analysis, bool whole) {
    const bool has_error = whole && analysis.count(Severity::error) > 0;
    const bool waits = has_lasting_wait(analysis) || (has_error && may_wait_unseen(analysis));
    if (!(trace.running() ? waits : has_failed_rank(trace) && has_error)) return;

    const Finding* const cause = has_error ? &analysis.findings.front() : stuck_kernel(trace, analysis);
    const bool hopeless = cause != nullptr || std::ranges::any_of(analysis.waits, &Standing::stuck);
    if (std::exchange(told_, hopeless ? Told::hopeless : Told::waiting) == Told::waiting && !hopeless) return;
    const auto duration = duration_text(std::chrono::duration_cast<std::chrono::nanoseconds>(still_for).count());
    print_standings(fmt::format("the job has been at a standstill for {}:", duration), trace, analysis);
    const auto suspicion = std::ranges::find_if(analysis.findings, [](const Finding& finding) {
        return traits_of(finding.kind).is_outcome || finding.kind == Kind::possible_deadlock;
    });
    if (!hopeless && whole && suspicion != analysis.findings.end())
        errors_.print(trace, *suspicion, recording_.trace());
    if (!hopeless && may_wait_unseen(analysis)) {
        say("no fault is proven. Which calls the GPUs have finished is unknown, so a rank may be slow or a call stuck. "
            "The job goes on.");
    } else if (!hopeless) {
        say(whole ? "no fault is proven: a rank may just be slow. The job goes on."
                  : "only the latest calls could be checked, and they prove no deadlock. The job goes on.");
    } else if (options_.kill_on_hang) {
        say("ending the job, as --on-hang kill asks.");
        lost_ = true;
    } else {
        if (cause != nullptr) errors_.print(trace, *cause, recording_.trace());
        say("the job is left running. End it with Ctrl-C; --on-hang kill would have done so.");
    }
}

}  // namespace lockstep::cli
