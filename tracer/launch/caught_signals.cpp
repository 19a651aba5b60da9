#include "launch/caught_signals.hpp"

#include <array>
#include <atomic>
#include <csignal>
#include <cstdint>

namespace lockstep {
namespace {

constexpr std::array passed_on{SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2};

enum class SentBy : uint8_t { none, terminal, process };
std::array<std::atomic<SentBy>, NSIG> pending;

void note_signal(int number, siginfo_t* details, void* /*context*/) {
    // The terminal sends its signals to the job too, except SIGHUP, which only the session's leader gets.
    const bool typed = details->si_code == SI_KERNEL && number != SIGHUP;
    pending[number] = typed ? SentBy::terminal : SentBy::process;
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
    // With a handler, these make a write fail instead of ending this program. SIG_IGN would too, but the job would
    // inherit it.
    for (const int number : {SIGPIPE, SIGXFSZ}) {
        if (!is_ignored(number)) catch_signal(number);
    }
}

void catch_interrupt() { catch_signal(SIGINT); }

std::vector<CaughtSignal> take_signals() {
    std::vector<CaughtSignal> caught;
    for (const int number : passed_on) {
        const SentBy origin = pending[number].exchange(SentBy::none);
        if (origin != SentBy::none) caught.push_back({number, origin == SentBy::terminal});
    }
    return caught;
}

void stop_catching_signals() {
    for (const int number : passed_on) {
        if (!is_ignored(number)) std::signal(number, SIG_DFL);
    }
}

}  // namespace lockstep
