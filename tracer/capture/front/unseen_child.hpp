#pragma once

#include <string>
#include <vector>

namespace lockstep::capture {

// Runs a program to its end, without the preload. The job gets no SIGCHLD for it, and its wait() does not find it. The
// program prints to standard error if it `may_print`. Gives 0, or the errno that kept it from starting.
[[nodiscard]] int run_unseen(std::vector<std::string> command, bool may_print);

}  // namespace lockstep::capture
