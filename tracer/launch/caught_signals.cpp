#include "launch/caught_signals.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>

namespace lockstep {
namespace {

// They cannot be caught, or do not end a program.
constexpr std::array left_alone{SIGKILL, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT, SIGCHLD, SIGURG, SIGWINCH};
constexpr std::array requests_to_stop{SIGINT, SIGTERM, SIGHUP, SIGQUIT};
constexpr std::array crashes{SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGABRT};
// With a handler, this program goes on after these, and at worst a write fails. SIG_IGN would do that too, but the job
// would inherit it.
constexpr std::array limits{SIGPIPE, SIGXFSZ, SIGXCPU};

std::array<std::atomic<unsigned>, NSIG> typed, to_pass_on;

bool is_among(const auto& signals, int number) { return std::ranges::count(signals, number) > 0; }

void note_signal(int number, siginfo_t* details, void* /*context*/) {
    const bool from_another_process = details->si_code <= 0 && details->si_pid != getpid();
    if (!from_another_process && is_among(limits, number)) return;
    if (!from_another_process && is_among(crashes, number)) {
        std::signal(number, SIG_DFL);
        std::raise(number);
        return;
    }
    // The terminal sends these to the job too. Its SIGHUP goes only to the session's leader.
    const bool from_terminal = details->si_code == SI_KERNEL && (number == SIGINT || number == SIGQUIT);
    ++(from_terminal ? typed : to_pass_on)[number];
}

bool is_ignored(int number) {
    struct sigaction action {};
    return sigaction(number, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

void catch_signal(int number) {
    struct sigaction action {};
    action.sa_sigaction = note_signal;
    action.sa_flags = SA_SIGINFO | SA_RESTART;
    sigaction(number, &action, nullptr);
}

}  // namespace

void catch_signals() {
    for (int number = 1; number < NSIG; ++number) {
        if (!is_among(left_alone, number) && !is_ignored(number)) catch_signal(number);
    }
}

void catch_interrupt() { catch_signal(SIGINT); }

std::vector<CaughtSignal> take_signals() {
    std::vector<CaughtSignal> caught;
    for (int number = 1; number < NSIG; ++number) {
        caught.insert(caught.end(), typed[number].exchange(0), {number, true});
        caught.insert(caught.end(), to_pass_on[number].exchange(0), {number, false});
    }
    return caught;
}

void stop_catching_signals() {
    for (const int number : requests_to_stop) {
        if (!is_ignored(number)) std::signal(number, SIG_DFL);
    }
}

}  // namespace lockstep
