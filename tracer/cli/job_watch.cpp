#include "cli/job_watch.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <ctime>
#include <utility>

#include "analysis/report.hpp"
#include "model/text.hpp"
#include "spool/location.hpp"

namespace lockstep::cli {
namespace {

// The watch rests this many times as long as it has worked.
constexpr double rest_per_work = 200;
constexpr double shortest_rest_seconds = 0.25;
constexpr double longest_rest_seconds = 15;
// The first fold reads debug information. On a busy host it waits until the job is old enough not to notice.
constexpr double first_fold_seconds = 5;
// Ranks that have waited for each other only briefly may have a message on its way.
constexpr double shortest_standstill_seconds = 1.5;
// Folding more than this takes a share of a core that the job would notice.
constexpr double flood_bytes_per_second = 1e6;

double cpu_seconds() {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

uint64_t bytes_in(const std::string& folder) {
    uint64_t bytes = 0;
    std::error_code error;
    for (const auto& file : std::filesystem::directory_iterator{folder, error}) {
        if (const uintmax_t size = file.file_size(error); !error) bytes += size;
    }
    return bytes;
}

bool has_spare_core() {
    unsigned runnable = 0;  // this thread too
    if (std::FILE* file = std::fopen("/proc/loadavg", "re")) {
        if (std::fscanf(file, "%*s %*s %*s %u", &runnable) != 1) runnable = 0;
        std::fclose(file);
    }
    return runnable <= std::thread::hardware_concurrency();
}

// A job that only computes is at no standstill. Nor is one that seemed still because another program was folding it.
bool has_lasting_wait(const Analysis& analysis) {
    constexpr int64_t second_ns = 1'000'000'000;
    return std::ranges::any_of(analysis.waits,
                               [](const Standing& rank) { return rank.blocked && rank.for_ns >= second_ns; });
}

// A launcher sometimes hangs after such a rank, although all its ranks are gone.
bool has_failed_rank(const Trace& trace) {
    return std::ranges::any_of(trace.processes,
                               [](const Process& rank) { return rank.ending.kind != EndKind::exited; });
}

void print_standings(const std::string& headline, const Trace& trace, const Analysis& analysis) {
    fmt::print(stderr, "lockstep: {}\n{}", headline, standstill_text(trace, analysis));
}

}  // namespace

void say(const std::string& message) { std::fprintf(stderr, "lockstep: %s\n", printable(message).c_str()); }

bool notice_deleted_spool(const std::string& trace) {
    static std::atomic<bool> deleted = false;
    const std::string folder = spool::folder_of(trace);
    if (access(folder.c_str(), F_OK) != 0 && errno == ENOENT && !deleted.exchange(true)) {
        say(fmt::format("warning: {} has been deleted, so the job goes unrecorded and there is no report", folder));
    }
    return deleted;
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
    const double longest = std::clamp(options_.hang_after_seconds / 4, shortest_rest_seconds, longest_rest_seconds);
    const auto first_fold = Clock::now() + Seconds{std::min(first_fold_seconds, longest)};
    for (Seconds rest{shortest_rest_seconds};;) {
        std::unique_lock lock{mutex_};
        wake_.wait_for(lock, rest, [this] { return interrupted_ || stopping_; });
        const bool interrupted = std::exchange(interrupted_, false);
        if (stopping_ && !interrupted) return;
        lock.unlock();
        recording_.show_life();
        if (!interrupted && Clock::now() < first_fold && !has_spare_core()) continue;

        const double before = cpu_seconds();
        try {
            look(interrupted);
        } catch (const std::exception&) {
            // A full disk may pass. If it does not, the last fold says so.
        }
        rest = Seconds{std::clamp((cpu_seconds() - before) * rest_per_work, shortest_rest_seconds, longest)};
    }
}

bool JobWatch::folding_would_slow_the_job() {
    const uint64_t bytes = bytes_in(spool::folder_of(options_.trace));
    const double growth = static_cast<double>(bytes) - static_cast<double>(std::exchange(spool_bytes_, bytes));
    const Seconds elapsed = Clock::now() - std::exchange(measured_at_, Clock::now());
    return growth > flood_bytes_per_second * elapsed.count() && !has_spare_core();
}

void JobWatch::look(bool interrupted) {
    if (notice_deleted_spool(options_.trace) || (!interrupted && folding_would_slow_the_job())) return;
    const Clock::time_point now = Clock::now();
    const FoldResult folded = recording_.step();
    if (folded.processes == 0) return;
    if (interrupted) {
        const TraceFile file{options_.trace};
        print_standings("interrupted. Where each rank stood:", file.trace(), analyse(file.trace()));
    } else if (std::exchange(activity_, folded.activity) != folded.activity) {
        moved_at_ = Clock::now();
        next_diagnosis_ = Seconds{std::max(options_.hang_after_seconds, shortest_standstill_seconds)};
        told_ = Told::nothing;
    } else if (now - moved_at_ >= next_diagnosis_) {
        diagnose_standstill(now - moved_at_);
    }
}

void JobWatch::diagnose_standstill(Seconds still_for) {
    // The verdict may change with time alone: a rank that has vanished is missed only after a while.
    next_diagnosis_ = still_for * 2;
    if (told_ == Told::hopeless) return;
    const TraceFile file{options_.trace};
    const Trace& trace = file.trace();
    const Analysis analysis = analyse(trace);
    if (!(trace.running() ? has_lasting_wait(analysis) : has_failed_rank(trace) && analysis.count(Severity::error) > 0))
        return;

    const bool hopeless = analysis.count(Severity::error) > 0 || std::ranges::any_of(analysis.waits, &Standing::stuck);
    if (std::exchange(told_, hopeless ? Told::hopeless : Told::waiting) == Told::waiting && !hopeless) return;
    const auto duration = duration_text(std::chrono::duration_cast<std::chrono::nanoseconds>(still_for).count());
    print_standings(fmt::format("the job has been at a standstill for {}:", duration), trace, analysis);
    if (!hopeless) {
        say("no fault is proven: a rank may just be slow. The job goes on.");
    } else if (options_.kill_on_hang) {
        say("ending the job, as --on-hang kill asks.");
        lost_ = true;
    } else {
        const ReportOptions report{.trace_path = options_.trace};
        if (analysis.count(Severity::error) > 0)
            fmt::print(stderr, "{}", finding_text(trace, analysis.findings.front(), report));
        say("the job is left running. End it with Ctrl-C; --on-hang kill would have done so.");
    }
}

}  // namespace lockstep::cli
