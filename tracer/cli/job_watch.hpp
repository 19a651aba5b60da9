#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <string>
#include <thread>

#include "analysis/suppression.hpp"
#include "cli/live_errors.hpp"
#include "cli/watch_pace.hpp"
#include "store/fold.hpp"

namespace lockstep::cli {

// Prints one line of Lockstep's own among the job's output.
void say(const std::string& message);

// Why Lockstep could not do something, in words for the user.
[[nodiscard]] std::string cause_of(const std::exception& error);

// Follows a spool that has been moved, and returns whether it is still there. Says what happened, once.
bool find_spool(Recording& recording);

// Folds and checks a running job, prints its errors, and prints where the ranks stand when none of them moves. It has a
// thread of its own, so that a long fold never holds up a signal for the job. It sees a standstill in the spool, and
// can diagnose it from there too, so it needs no trace for that.
class JobWatch {
public:
    struct Options {
        double hang_after_seconds = 0;
        bool kill_on_hang = false;
        Suppressions suppressions;
    };

    JobWatch(Recording& recording, Options options);
    ~JobWatch();
    JobWatch(const JobWatch&) = delete;
    JobWatch& operator=(const JobWatch&) = delete;

    // Prints where the ranks stand now.
    void note_interrupt();
    // With kill_on_hang: the job stands still, and has an error, a rank that nothing can release, or a stuck kernel.
    [[nodiscard]] bool job_is_lost() const { return lost_; }

private:
    using Clock = std::chrono::steady_clock;
    using Seconds = std::chrono::duration<double>;
    enum class Told : uint8_t { nothing, waiting, hopeless };

    // `whole` is false where older calls were left out, so that an error may be none.
    using Diagnosis = std::function<void(const Trace& trace, const Analysis& analysis, bool whole)>;

    void watch();
    void look(bool interrupted);
    void fold();
    void warn_of_blindness(const std::string& cause);
    // From the trace, else from the spool, else from the spool's end.
    void diagnose(const Diagnosis& diagnosis);
    void judge_standstill(Seconds still_for, const Trace& trace, const Analysis& analysis, bool whole);

    Recording& recording_;
    const Options options_;

    WatchPace pace_{options_.hang_after_seconds};
    LiveErrors errors_;
    uint64_t folded_activity_ = 0;
    uint64_t activity_ = 0;
    bool only_queues_ = false;  // hosts may go on queueing, but no call finishes
    Clock::time_point moved_at_ = Clock::now();
    Seconds next_diagnosis_{};  // how long the standstill must have lasted
    Told told_ = Told::nothing;
    bool warned_of_fold_ = false;
    bool warned_of_blindness_ = false;

    std::mutex mutex_;
    std::condition_variable wake_;
    bool interrupted_ = false;
    bool stopping_ = false;
    std::atomic<bool> lost_ = false;
    std::thread thread_;
};

}  // namespace lockstep::cli
