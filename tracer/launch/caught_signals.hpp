#pragma once

#include <vector>

namespace lockstep {

struct CaughtSignal {
    int number = 0;
    bool from_terminal = false;  // if so, the job has received it too
};

// From now on, the signals that would end this program are collected instead, unless they stand for its own crash.
// Call it before the job starts: one that is ignored, as under nohup, stays so for both.
void catch_signals();
// Catches SIGINT even if it was ignored, as it is in a script's background job: launchers react to it there too. Call
// it after the job has started, so that the job inherits the original setting.
void catch_interrupt();
// Those caught since the last call.
[[nodiscard]] std::vector<CaughtSignal> take_signals();
// Lets SIGINT, SIGTERM, SIGHUP and SIGQUIT end this program again. The others may be meant for a job that is over.
void stop_catching_signals();

}  // namespace lockstep
