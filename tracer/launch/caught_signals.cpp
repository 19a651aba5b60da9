#include "launch/caught_signals.hpp"

#include <array>
#include <atomic>
#include <csignal>
#include <cstdint>

namespace lockstep {
namespace {

constexpr std::array passed_on{SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2};

enum class Origin : uint8_t { none, terminal, process };
std::array<std::atomic<Origin>, NSIG> pending;

void note_signal(int number, siginfo_t* details, void* /*context*/) {
    // When a terminal hangs up, only the session's leader is told.
    const bool typed = details->si_code == SI_KERNEL && number != SIGHUP;
    pending[number] = typed ? Origin::terminal : Origin::process;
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
    for (const int number : passed_on) {
        if (!is_ignored(number)) catch_signal(number);
    }
    // Caught and never taken, so that the write fails instead. The job would inherit their being ignored.
    for (const int number : {SIGPIPE, SIGXFSZ}) {
        if (!is_ignored(number)) catch_signal(number);
    }
}

void catch_interrupt() { catch_signal(SIGINT); }

std::vector<CaughtSignal> take_signals() {
    std::vector<CaughtSignal> caught;
    for (const int number : passed_on) {
        const Origin origin = pending[number].exchange(Origin::none);
        if (origin != Origin::none) caught.push_back({number, origin == Origin::terminal});
    }
    return caught;
}

void stop_catching_signals() {
    for (const int number : passed_on) {
        if (!is_ignored(number)) std::signal(number, SIG_DFL);
    }
}

}  // namespace lockstep
