#pragma once

#include <vector>

namespace lockstep {

struct CaughtSignal {
    int number = 0;
    bool from_terminal = false;  // and so the job has had it too
};

// From now on, the signals that users and schedulers send to a job are collected instead of ending this program.
// Call it before the job starts: one that is ignored, as under nohup, stays so for both.
void catch_signals();
// Call it once the job has started. A script's background jobs have SIGINT ignored, yet launchers answer to it there.
void catch_interrupt();
// Those caught since the last call.
[[nodiscard]] std::vector<CaughtSignal> take_signals();
// Lets the caught signals end this program again.
void stop_catching_signals();

}  // namespace lockstep
