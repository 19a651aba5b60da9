#include "capture/front/unseen_child.hpp"

#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <string_view>

namespace lockstep::capture {
namespace {

struct Launch {
    std::vector<char*> words;
    std::vector<char*> variables;
    posix_spawn_file_actions_t actions{};
    posix_spawnattr_t attributes{};
    int error = 0;
};

// A child that has called exec always signals its parent, so this one stands between the job and the program.
int go_between(void* argument) {
    Launch& launch = *static_cast<Launch*>(argument);
    pid_t child = 0;
    launch.error = posix_spawn(&child, launch.words[0], &launch.actions, &launch.attributes, launch.words.data(),
                               launch.variables.data());
    if (launch.error == 0) waitpid(child, nullptr, 0);
    return 0;
}

}  // namespace

int run_unseen(std::vector<std::string> command, bool may_print) {
    constexpr size_t stack_bytes = size_t{128} << 10;
    std::vector<char> stack(stack_bytes);
    Launch launch{.words = std::vector<char*>(command.size() + 1)};
    std::ranges::transform(command, launch.words.begin(), [](std::string& word) { return word.data(); });
    for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
        if (!std::string_view{*entry}.starts_with("LD_PRELOAD=")) launch.variables.push_back(*entry);
    }
    launch.variables.push_back(nullptr);

    posix_spawn_file_actions_init(&launch.actions);
    if (!may_print) posix_spawn_file_actions_addopen(&launch.actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    // Standard output is the job's.
    posix_spawn_file_actions_adddup2(&launch.actions, STDERR_FILENO, STDOUT_FILENO);
    // The go-between shares the job's memory, so none of the job's handlers may run in it.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    posix_spawnattr_init(&launch.attributes);
    posix_spawnattr_setsigmask(&launch.attributes, &before);
    posix_spawnattr_setflags(&launch.attributes, POSIX_SPAWN_SETSIGMASK);

    // With no signal among the flags it sends none, and with CLONE_VFORK this thread stands still until it has ended.
    const pid_t child = clone(go_between, stack.data() + stack.size(), CLONE_VM | CLONE_VFORK, &launch);
    if (child < 0) launch.error = errno;
    if (child > 0) waitpid(child, nullptr, __WCLONE);

    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    posix_spawnattr_destroy(&launch.attributes);
    posix_spawn_file_actions_destroy(&launch.actions);
    return launch.error;
}

}  // namespace lockstep::capture
