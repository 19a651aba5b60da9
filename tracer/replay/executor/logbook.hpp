#pragma once

#include <atomic>
#include <string>
#include <string_view>
#include <thread>

#include "replay/plan/files.hpp"

namespace lockstep::replay {

// Writes the signal that ended a rank into its logbook, from a process that keeps none.
void note_signal(const std::string& folder, int32_t rank, int32_t signal);

// Keeps a rank's logbook, also through a crash. A process has one at most.
class LogbookWriter {
public:
    LogbookWriter(const std::string& folder, int32_t rank);
    LogbookWriter(const LogbookWriter&) = delete;
    LogbookWriter& operator=(const LogbookWriter&) = delete;
    ~LogbookWriter();

    // Changes to it are written with the next phase.
    Status status;

    void enter(Phase phase);
    void set_message(std::string_view text);
    void give_up(std::string_view reason);
    void add(const Report& report);

private:
    void keep_watch(const std::string& pulse);

    int file_ = -1;
    int64_t end_ = sizeof(Status);
    std::atomic<bool> working_{false};
    std::atomic<bool> closing_{false};
    std::atomic<uint64_t> progress_{0};
    std::thread watcher_;
};

}  // namespace lockstep::replay
