#include "cli/watch_pace.hpp"

#include <algorithm>
#include <cstdio>
#include <ctime>
#include <thread>
#include <utility>

namespace lockstep::cli {
namespace {

using namespace std::chrono_literals;
using Seconds = WatchPace::Seconds;

// The watch rests this many times as long as it has worked.
constexpr double rest_per_work = 200;
constexpr Seconds shortest_rest = 250ms;
constexpr Seconds longest_rest = 2s;
// Each look opens every process's file, so a large job is looked at less often.
constexpr Seconds longest_rest_per_process = 1ms;
constexpr Seconds first_fold_after = 3s;
constexpr int looks_per_standstill = 4;
// How much of its ring a process may fill between two folds.
constexpr double most_laps = 1.0 / 3;

Seconds cpu_time() {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return std::chrono::seconds{time.tv_sec} + std::chrono::nanoseconds{time.tv_nsec};
}

bool has_spare_core() {
    unsigned runnable = 0;  // this thread too
    if (std::FILE* file = std::fopen("/proc/loadavg", "re")) {
        if (std::fscanf(file, "%*s %*s %*s %u", &runnable) != 1) runnable = 0;
        std::fclose(file);
    }
    return runnable <= std::thread::hardware_concurrency();
}

}  // namespace

void WatchPace::begin_look() { cpu_before_look_ = cpu_time(); }

void WatchPace::note(const SpoolState& spool, Clock::time_point now) {
    double most_written = 0;
    for (const auto& [file, laps] : spool.laps) most_written = std::max(most_written, laps - spool_.laps[file]);
    const Seconds elapsed = now - std::exchange(noted_at_, now);
    // A job that writes in bursts has not slowed down because one look found it between two.
    laps_per_second_ = std::max(most_written / elapsed.count(), laps_per_second_ / 2);
    spool_ = spool;
}

bool WatchPace::may_fold() const {
    const bool old_enough = Clock::now() - started_ >= std::min(first_fold_after, hang_after_ / looks_per_standstill);
    const auto is_filling = [](const auto& process) { return process.second > most_laps / 2; };
    return old_enough || std::ranges::any_of(spool_.laps, is_filling) || has_spare_core();
}

Seconds WatchPace::rest_after_look() const {
    Seconds rest = std::min({(cpu_time() - cpu_before_look_) * rest_per_work, hang_after_ / looks_per_standstill,
                             std::max(longest_rest, longest_rest_per_process * static_cast<double>(spool_.processes))});
    if (laps_per_second_ > 0) rest = std::min(rest, Seconds{most_laps / laps_per_second_});
    return std::max(rest, shortest_rest);
}

}  // namespace lockstep::cli
