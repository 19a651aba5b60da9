#pragma once

#include <vector>

namespace lockstep {

struct CaughtSignal {
    int number = 0;
    bool from_terminal = false;  // if so, the job has received it too
};

// From now on, the signals that users and schedulers send to a job are collected instead of ending this program.
// Call it before the job starts: one that is ignored, as under nohup, stays so for both.
void catch_signals();
// Catches SIGINT even if it was ignored, as it is in a script's background job: launchers react to it there too. Call
// it after the job has started, so that the job inherits the original setting.
void catch_interrupt();
// Those caught since the last call.
[[nodiscard]] std::vector<CaughtSignal> take_signals();
// Lets the caught signals end this program again.
void stop_catching_signals();

}  // namespace lockstep
