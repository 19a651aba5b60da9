#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "capture/rerun/mpi/interposer.hpp"

// The MPI functions whose outcome depends on other ranks. The job records it, and the rerun gives it again.
namespace lockstep::capture {

inline constexpr int no_word = -1;

// Which of a function's requests, or of its one message, it tells about.
enum class Reports : uint8_t { nothing, all, any, some };

// Each number is the position of an argument.
struct Function {
    std::string name;  // without MPI_
    int comm = no_word;

    int new_request = no_word;
    bool persistent = false;
    int new_comm = no_word;
    int new_message = no_word;
    int used_message = no_word;

    Reports reports = Reports::nothing;
    int count = no_word;     // without one, it tells about one thing
    int requests = no_word;  // those that it may set to null
    int flag = no_word;
    int index = no_word;  // for `some` their number, which the indexes follow
    int statuses = no_word;
    bool polls = false;

    // The arguments that the outcome depends on, where the tracer does not record them.
    std::vector<int> numbers;
    int group = no_word;

    // The rerun needs the library to do it too, for the sake of the program's callbacks.
    enum class Own : uint8_t { nothing, copy, release, other } own_work = Own::nothing;
};

[[nodiscard]] const std::vector<Function>& functions();

// Stands for a function and the arguments that its outcome depends on, the same under any MPI. A group counts only
// if the call has succeeded, since asking about a bad one could end the job.
[[nodiscard]] int64_t question_of(const Function& function, const MpiCall& call, bool succeeded);
// Null if no function here asks it.
[[nodiscard]] const Function* function_that_asks(int64_t question);

}  // namespace lockstep::capture
