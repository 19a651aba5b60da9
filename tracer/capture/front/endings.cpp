#include "capture/front/endings.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>

#include "capture/front/process_recorder.hpp"

namespace lockstep::capture {
namespace {

constexpr int crash_signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
constexpr int outside_signals[] = {SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGXCPU};

struct sigaction earlier_actions[NSIG];
// Not that of a child, which may share this memory after vfork.
constinit std::atomic<pid_t> watched_process = 0;

void on_signal(int signal, siginfo_t* details, void* context);

bool is_ours(int signal) {
    struct sigaction current {};
    sigaction(signal, nullptr, &current);
    return (current.sa_flags & SA_SIGINFO) != 0 && current.sa_sigaction == on_signal;
}

bool is_pending(int signal) {
    sigset_t pending;
    return sigpending(&pending) == 0 && sigismember(&pending, signal) == 1;
}

void on_signal(int signal, siginfo_t* details, void* context) {
    const int jobs_errno = errno;
    const bool crash = std::ranges::count(crash_signals, signal) > 0;
    // A later handler that passes the signal on would not have passed it to the default action.
    if (!crash && !is_ours(signal)) return;
    const bool watched = getpid() == watched_process;
    if (watched) recorder().note_signal({crash ? EndKind::crashed : EndKind::killed, signal});

    const struct sigaction& earlier = earlier_actions[signal];
    if (earlier.sa_handler == SIG_DFL) {
        std::signal(signal, SIG_DFL);
        // A fault repeats itself on return, which leaves a true core dump.
        if (!crash || details->si_code <= 0) raise(signal);
    } else {
        if ((earlier.sa_flags & SA_SIGINFO) != 0) {
            earlier.sa_sigaction(signal, details, context);
        } else {
            earlier.sa_handler(signal);
        }
        // Some run-time systems take faults as part of their work.
        if (watched && signal != SIGABRT && is_ours(signal) && !is_pending(signal)) recorder().note_survival();
    }
    errno = jobs_errno;
}

void watch(int signal, bool even_if_handled) {
    struct sigaction& earlier = earlier_actions[signal];
    sigaction(signal, nullptr, &earlier);
    if (earlier.sa_handler == SIG_IGN || (earlier.sa_handler != SIG_DFL && !even_if_handled)) return;
    struct sigaction action = earlier;
    action.sa_sigaction = on_signal;
    action.sa_flags |= SA_SIGINFO | SA_ONSTACK;
    sigaction(signal, &action, nullptr);
}

// A handler cannot run on a stack that has overflowed.
void provide_signal_stack() {
    constexpr size_t bytes = size_t{512} << 10;
    stack_t stack{};
    if (sigaltstack(nullptr, &stack) != 0 || (stack.ss_flags & SS_DISABLE) == 0) return;
    static void* memory = std::malloc(bytes);
    stack = {.ss_sp = memory, .ss_flags = 0, .ss_size = bytes};
    if (memory != nullptr) sigaltstack(&stack, nullptr);
}

void on_process_exit(int status, void* /*unused*/) {
    if (watched_process != 0 && getpid() == watched_process) recorder().note_exit(status & 0xff);
}

// Handlers run in reverse, so one that is set this early sees the calls that all the others make.
__attribute__((constructor)) void watch_for_exit() { on_exit(on_process_exit, nullptr); }

}  // namespace

void watch_for_ending() {
    watched_process = getpid();
    provide_signal_stack();
    for (const int signal : crash_signals) watch(signal, true);
    // A program that handles one of these decides itself how it ends.
    for (const int signal : outside_signals) watch(signal, false);
}

}  // namespace lockstep::capture

// Without this, a rank that leaves in a hurry, as Python's forked workers do, would seem to have been killed.
extern "C" __attribute__((visibility("default"))) void _exit(int status) {
    lockstep::capture::on_process_exit(status, nullptr);
    while (true) syscall(SYS_exit_group, status);
}

extern "C" __attribute__((visibility("default"))) void _Exit(int status) noexcept { _exit(status); }
