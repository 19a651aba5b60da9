#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <string>
#include <thread>

#include "store/fold.hpp"

namespace lockstep::cli {

// Prints one line of Lockstep's own among the job's output.
void say(const std::string& message);

// Warns, once in all, if the trace's spool has been deleted, and returns whether it has.
bool notice_deleted_spool(const std::string& trace);

// Folds a running job's trace and prints where the ranks stand when none of them moves. It has a thread of its own,
// so that a long fold never holds up a signal for the job.
class JobWatch {
public:
    struct Options {
        std::string trace;
        double hang_after_seconds = 0;
        bool kill_on_hang = false;
    };

    JobWatch(Recording& recording, Options options);
    ~JobWatch();
    JobWatch(const JobWatch&) = delete;
    JobWatch& operator=(const JobWatch&) = delete;

    // Prints where the ranks stand now.
    void note_interrupt();
    // With kill_on_hang: the job stands still, and has an error or a rank that nothing can release.
    [[nodiscard]] bool job_is_lost() const { return lost_; }

private:
    using Clock = std::chrono::steady_clock;
    using Seconds = std::chrono::duration<double>;
    enum class Told : uint8_t { nothing, waiting, hopeless };

    void watch();
    void look(bool interrupted);
    [[nodiscard]] bool folding_would_slow_the_job();
    void diagnose_standstill(Seconds still_for);

    Recording& recording_;
    const Options options_;

    uint64_t spool_bytes_ = 0;
    Clock::time_point measured_at_ = Clock::now();
    uint64_t activity_ = 0;
    Clock::time_point moved_at_ = Clock::now();
    Seconds next_diagnosis_{};  // how long the standstill must have lasted
    Told told_ = Told::nothing;

    std::mutex mutex_;
    std::condition_variable wake_;
    bool interrupted_ = false;
    bool stopping_ = false;
    std::atomic<bool> lost_ = false;
    std::thread thread_;
};

}  // namespace lockstep::cli
