#include "launch/job.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <thread>

#include "launch/command_line.hpp"
#include "launch/own_files.hpp"
#include "launch/process_tree.hpp"

namespace lockstep {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// The keeper is the command's parent process, which adopts the job's orphans. It sends this down a pipe, and later the
// command's wait status.
struct Started {
    pid_t pid = -1;
    int error = 0;
};

// All that the children need, made beforehand: after a fork in a threaded program they may not allocate.
struct ChildSetup {
    std::vector<char*> arguments;
    std::vector<char*> variables;
    std::array<int, 3> streams{-1, -1, -1};
    bool own_session = false;
    int news = -1;
    sigset_t signal_mask{};
};

std::vector<std::string> changed_environment(const EnvironmentChanges& changes) {
    std::vector<std::string> variables;
    for (char** entry = environ; *entry != nullptr; ++entry) {
        if (!changes.contains(std::string{*entry, std::strcspn(*entry, "=")})) variables.emplace_back(*entry);
    }
    for (const auto& [name, value] : changes) {
        if (value) variables.push_back(name + "=" + *value);
    }
    return variables;
}

std::vector<char*> pointers_to(std::vector<std::string>& words) {
    std::vector<char*> pointers;
    pointers.reserve(words.size() + 1);
    for (std::string& word : words) pointers.push_back(word.data());
    pointers.push_back(nullptr);
    return pointers;
}

template <typename Value>
bool receive(int file, Value& value) {
    return TEMP_FAILURE_RETRY(read(file, &value, sizeof value)) == sizeof value;
}

template <typename Value>
void tell(int file, const Value& value) {
    [[maybe_unused]] const ssize_t written = write(file, &value, sizeof value);
}

[[noreturn]] void become_command(const ChildSetup& setup, int failure_pipe) {
    for (int stream = 0; stream < 3; ++stream) {
        if (setup.streams[stream] >= 0) dup2(setup.streams[stream], stream);
    }
    // A signal that is already pending must not run our handler in the job's place.
    for (int number = 1; number < NSIG; ++number) {
        struct sigaction action {};
        if (sigaction(number, nullptr, &action) == 0 && action.sa_handler != SIG_IGN) std::signal(number, SIG_DFL);
    }
    sigprocmask(SIG_SETMASK, &setup.signal_mask, nullptr);
    execvpe(setup.arguments[0], setup.arguments.data(), setup.variables.data());
    tell(failure_pipe, errno);
    _exit(127);
}

// The keeper must hold neither the parent's locks nor the pipes whose end someone waits for.
void close_all_but(int kept) {
    if (kept > 0 && close_range(0, kept - 1, 0) == 0 && close_range(kept + 1, ~0U, 0) == 0) return;
    for (int file = 0; file < 4096; ++file) {
        if (file != kept) close(file);
    }
}

// Runs with every signal blocked.
[[noreturn]] void become_keeper(const ChildSetup& setup) {
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    prctl(PR_SET_NAME, "lockstep-keeper");
    std::signal(SIGCHLD, SIG_DFL);
    if (setup.own_session) setsid();
    Started started;
    std::array<int, 2> failure{};
    if (pipe2(failure.data(), O_CLOEXEC) == 0) started.pid = fork();
    if (started.pid == 0) become_command(setup, failure[1]);
    if (started.pid < 0) {
        started.error = errno;
    } else {
        close(failure[1]);
        receive(failure[0], started.error);
    }
    close_all_but(setup.news);
    tell(setup.news, started);
    int status = 0;
    for (pid_t ended = 0; (ended = ::wait(&status)) > 0;) {
        if (ended == started.pid) tell(setup.news, status);
    }
    _exit(0);
}

int capture_file() {
    const int file = memfd_create("lockstep-output", MFD_CLOEXEC);
    if (file >= 0) fcntl(file, F_SETFL, O_APPEND);
    return file;
}

std::string contents(int file) {
    std::string text;
    std::array<char, 65536> block{};
    for (ssize_t size = 0; (size = pread(file, block.data(), block.size(), static_cast<off_t>(text.size()))) > 0;) {
        text.append(block.data(), size);
    }
    return text;
}

// A rank's copier (spool/relay.hpp) ends by itself, once it has saved the rank's last calls.
std::vector<pid_t> without_copiers(std::vector<pid_t> processes) {
    std::erase_if(processes, [](pid_t process) {
        return small_text_file("/proc/" + std::to_string(process) + "/comm").starts_with("lockstep-copier");
    });
    return processes;
}

void reap(pid_t child) { TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0)); }

[[noreturn]] void fail_to_start(const std::string& program, int error) {
    const bool searched = program.find('/') == std::string::npos;
    std::string cause = error == ENOENT && searched ? "no such program on PATH" : std::strerror(error);
    if (error == ENOENT && searched && find_program("./" + program)) cause += "; for the one here, write ./" + program;
    throw StartError{fmt::format("cannot run '{}': {}", program, cause), error == ENOENT ? 127 : 126};
}

}  // namespace

void require_program(const std::string& program) {
    if (find_program(program)) return;
    const bool exists = program.find('/') != std::string::npos && access(program.c_str(), F_OK) == 0;
    fail_to_start(program, exists ? EACCES : ENOENT);
}

void become(std::vector<std::string> command, const EnvironmentChanges& environment) {
    std::vector<std::string> variables = changed_environment(environment);
    execvpe(command[0].c_str(), pointers_to(command).data(), pointers_to(variables).data());
    fail_to_start(command[0], errno);
}

Job::Job(const JobOptions& options) {
    if (options.command.empty()) throw Error{"there is no command to run"};
    std::vector<std::string> words = options.command;
    std::vector<std::string> variables = changed_environment(options.environment);
    ChildSetup setup{
        .arguments = pointers_to(words), .variables = pointers_to(variables), .own_session = options.own_session};
    if (options.capture_output) {
        output_ = capture_file();
        error_ = capture_file();
        setup.streams = {open("/dev/null", O_RDONLY | O_CLOEXEC), output_, error_};
    }

    std::array<int, 2> news{-1, -1};
    Started started;
    if ((!options.capture_output || error_ >= 0) && pipe2(news.data(), O_CLOEXEC) == 0) {
        news_ = news[0];
        setup.news = news[1];
        sigset_t all;
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &setup.signal_mask);
        keeper_ = fork();
        if (keeper_ == 0) become_keeper(setup);
        pthread_sigmask(SIG_SETMASK, &setup.signal_mask, nullptr);
    }
    if (keeper_ < 0) started.error = errno;
    for (const int file : {news[1], setup.streams[0]}) {
        if (file >= 0) close(file);
    }
    if (keeper_ > 0 && !receive(news_, started)) started.error = ECHILD;
    command_ = started.pid;
    if (started.error == 0) return;

    if (keeper_ > 0) reap(keeper_);
    close_files();
    fail_to_start(words[0], started.error);
}

Job::~Job() {
    if (!released_ && !wait_for(0ms)) end();
    kill(keeper_, SIGKILL);
    reap(keeper_);
    close_files();
}

void Job::close_files() {
    for (const int file : {news_, output_, error_}) {
        if (file >= 0) close(file);
    }
}

std::optional<JobStatus> Job::wait_for(std::chrono::milliseconds timeout) {
    pollfd news{.fd = news_, .events = POLLIN};
    const auto limit = std::clamp<std::chrono::milliseconds>(timeout, 0ms, 24h * 24);
    if (status_ || poll(&news, 1, static_cast<int>(limit.count())) <= 0) return status_;
    int status = 0;
    if (!receive(news_, status)) {
        status_ = {.signal = SIGKILL};  // nothing else ends the keeper early
    } else if (WIFSIGNALED(status)) {
        status_ = {.signal = WTERMSIG(status)};
    } else {
        status_ = {.code = WEXITSTATUS(status)};
    }
    return status_;
}

JobStatus Job::wait() {
    for (;;) {
        if (const auto status = wait_for(1h)) return *status;
    }
}

void Job::send(int signal) {
    if (!wait_for(0ms)) kill(command_, signal);
}

void Job::interrupt() {
    if (wait_for(0ms)) return;
    const pid_t group = getpgid(command_);
    for (const pid_t process : descendants_of(keeper_)) {
        if (getpgid(process) == group) kill(process, SIGINT);
    }
}

size_t Job::wait_for_leftovers(std::chrono::milliseconds timeout) {
    // The keeper's pipe closes when it has no child left. Without events, poll reports only that.
    pollfd news{.fd = news_};
    const auto deadline = Clock::now() + timeout;
    do {
        if (poll(&news, 1, 10) > 0) return 0;
    } while (Clock::now() < deadline);
    return without_copiers(descendants_of(keeper_)).size();
}

JobStatus Job::end(std::chrono::milliseconds grace) {
    const auto deadline = Clock::now() + grace;
    send(SIGTERM);
    while (!wait_for(10ms) && Clock::now() < deadline) {
    }
    // A script dies without passing the signal on to the launcher that it started.
    if (status_) {
        for (const pid_t orphan : children_of(keeper_)) kill(orphan, SIGTERM);
    }
    wait_for_leftovers(std::chrono::duration_cast<std::chrono::milliseconds>(deadline - Clock::now()));

    // Repeats, since the processes may be forking. It gives up on one that is stuck in a dead file system.
    const auto give_up = Clock::now() + 30s;
    while (Clock::now() < give_up) {
        const std::vector<pid_t> left = without_copiers(descendants_of(keeper_));
        if (left.empty()) break;
        for (const pid_t process : left) kill(process, SIGKILL);
        std::this_thread::sleep_for(10ms);
    }
    return wait_for(1s).value_or(JobStatus{.signal = SIGKILL});
}

std::string Job::standard_output() const { return contents(output_); }

std::string Job::standard_error() const { return contents(error_); }

}  // namespace lockstep
