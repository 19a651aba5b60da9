#pragma once

#include <string>
#include <vector>

#include "spool/file.hpp"

// Programs that a job starts without knowing. It gets no SIGCHLD for them, its wait() does not find them, and its
// memory is not copied. These give 0, or the errno that kept the program from starting.
namespace lockstep::spool {

// Runs a program to its end, without the preload. It prints to standard error if it `may_print`.
[[nodiscard]] int run_unseen(std::vector<std::string> command, bool may_print);

inline constexpr int first_passed_descriptor = 3;
// Leaves a program running in a session of its own, with every signal blocked, no environment and none of the job's
// standard streams. It finds the two files at first_passed_descriptor and the next.
[[nodiscard]] int start_unseen(const std::string& program, const File& first, const File& second);

}  // namespace lockstep::spool
