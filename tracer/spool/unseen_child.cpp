#include "spool/unseen_child.hpp"

#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <string_view>

namespace lockstep::spool {
namespace {

struct Launch {
    explicit Launch(std::vector<std::string>& command) : words(command.size() + 1) {
        std::ranges::transform(command, words.begin(), [](std::string& word) { return word.data(); });
        posix_spawn_file_actions_init(&actions);
        posix_spawnattr_init(&attributes);
    }
    ~Launch() {
        posix_spawnattr_destroy(&attributes);
        posix_spawn_file_actions_destroy(&actions);
    }
    Launch(const Launch&) = delete;
    Launch& operator=(const Launch&) = delete;

    std::vector<char*> words;
    std::vector<char*> variables{nullptr};
    posix_spawn_file_actions_t actions{};
    posix_spawnattr_t attributes{};
    bool waits = false;
    int error = 0;
};

// A child that has called exec always signals its parent, so this one stands between the job and the program.
int go_between(void* argument) {
    Launch& launch = *static_cast<Launch*>(argument);
    pid_t child = 0;
    launch.error = posix_spawn(&child, launch.words[0], &launch.actions, &launch.attributes, launch.words.data(),
                               launch.variables.data());
    if (launch.error == 0 && launch.waits) waitpid(child, nullptr, 0);
    return 0;
}

int perform(Launch& launch) {
    constexpr size_t stack_bytes = size_t{128} << 10;
    std::vector<char> stack(stack_bytes);
    // The go-between shares the job's memory, so none of the job's handlers may run in it.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    // With no signal among the flags it sends none, and with CLONE_VFORK this thread stands still until it has ended.
    const pid_t child = clone(go_between, stack.data() + stack.size(), CLONE_VM | CLONE_VFORK, &launch);
    if (child < 0) launch.error = errno;
    if (child > 0) waitpid(child, nullptr, __WCLONE);
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    return launch.error;
}

bool adopts_orphans() {
    int is_subreaper = 0;
    prctl(PR_GET_CHILD_SUBREAPER, &is_subreaper);
    return is_subreaper != 0 || getpid() == 1;
}

}  // namespace

int run_unseen(std::vector<std::string> command, bool may_print) {
    Launch launch{command};
    launch.waits = true;
    for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
        if (!std::string_view{*entry}.starts_with("LD_PRELOAD="))
            launch.variables.insert(launch.variables.end() - 1, *entry);
    }
    if (!may_print) posix_spawn_file_actions_addopen(&launch.actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    // Standard output is the job's.
    posix_spawn_file_actions_adddup2(&launch.actions, STDERR_FILENO, STDOUT_FILENO);
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, nullptr, &mask);
    posix_spawnattr_setsigmask(&launch.attributes, &mask);
    posix_spawnattr_setflags(&launch.attributes, POSIX_SPAWN_SETSIGMASK);
    return perform(launch);
}

int start_unseen(const std::string& program, const File& first, const File& second) {
    // The program would become the job's child after all.
    if (adopts_orphans()) return ECHILD;
    std::vector<std::string> command{program};
    Launch launch{command};
    // By way of two numbers that no File has, since either may be where the other is to go.
    posix_spawn_file_actions_adddup2(&launch.actions, first.descriptor(), STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&launch.actions, second.descriptor(), STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&launch.actions, STDIN_FILENO, first_passed_descriptor);
    posix_spawn_file_actions_adddup2(&launch.actions, STDOUT_FILENO, first_passed_descriptor + 1);
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
        posix_spawn_file_actions_addopen(&launch.actions, stream, "/dev/null", O_RDWR, 0);
    posix_spawnattr_setflags(&launch.attributes, POSIX_SPAWN_SETSID);
    return perform(launch);
}

}  // namespace lockstep::spool
