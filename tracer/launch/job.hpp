#pragma once

#include <sys/types.h>

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/error.hpp"

namespace lockstep {

// Changes to the inherited environment. No value removes the variable.
using EnvironmentChanges = std::map<std::string, std::optional<std::string>>;

struct JobOptions {
    std::vector<std::string> command;  // the program is looked for on PATH
    EnvironmentChanges environment;
    bool capture_output = false;  // collects standard output and error, and gives the job no input
    bool own_session = false;     // keeps the terminal's Ctrl-C from reaching the job
};

struct JobStatus {
    int code = 0;
    int signal = 0;  // the one that ended it, if any

    // As a shell reports it.
    [[nodiscard]] int exit_status() const { return signal != 0 ? 128 + signal : code; }
};

// The command could not be started.
class StartError : public Error {
public:
    StartError(const std::string& message, int status) : Error{message}, exit_status{status} {}
    int exit_status;  // as a shell gives it: 127 if there is no such program, else 126
};

// Throws the StartError that a Job would, if there is no such program or it may not be run.
void require_program(const std::string& program);

// Replaces this program with the command, or throws StartError.
[[noreturn]] void become(std::vector<std::string> command, const EnvironmentChanges& environment);

// A command and every process that it starts on this host, also those that change their session or lose their parent.
// Several may run at once, from any thread; each is used by one thread at a time.
class Job {
public:
    explicit Job(const JobOptions& options);
    Job(const Job&) = delete;
    Job& operator=(const Job&) = delete;
    // Ends the job if its command still runs.
    ~Job();

    // The command's status, or nothing if it still runs after the timeout or a signal handler ran.
    std::optional<JobStatus> wait_for(std::chrono::milliseconds timeout);
    JobStatus wait();
    // Signals the command alone. A launcher passes that on to its ranks.
    void send(int signal);
    // Sends SIGINT to the processes that Ctrl-C would reach: a script ignores it until its own child has ended.
    void interrupt();
    // Waits for what the command left running, and returns how many processes there still are.
    size_t wait_for_leftovers(std::chrono::milliseconds timeout);
    // Asks the command to stop, so that a launcher can end its remote ranks, and kills all that is left after `grace`.
    JobStatus end(std::chrono::milliseconds grace = std::chrono::seconds{5});
    // Lets the job outlive this object.
    void release() { released_ = true; }

    // What a job with capture_output has written so far.
    [[nodiscard]] std::string standard_output() const;
    [[nodiscard]] std::string standard_error() const;

private:
    void close_files();

    pid_t keeper_ = -1;  // adopts the job's orphans, so that they can be found
    pid_t command_ = -1;
    int news_ = -1;  // a pipe from the keeper
    int output_ = -1;
    int error_ = -1;
    std::optional<JobStatus> status_;
    bool released_ = false;
};

}  // namespace lockstep
