#include "capture/front/endings.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>

#include "capture/front/next_function.hpp"
#include "capture/front/process_recorder.hpp"
#include "capture/front/signals.hpp"

namespace lockstep::capture {
namespace {

constinit std::atomic<pid_t> watched_process = 0;
constinit NextFunction<void(int)> next_quick_exit{"quick_exit"};

void on_process_exit(int status, void* /*unused*/) {
    if (is_watched_process()) recorder().note_exit(status & 0xff);
}

// Signal handlers leave this way, so it only stores the ending and leaves the fold to the next command.
void note_hurried_exit(int status) {
    if (!is_watched_process()) return;
    if (status == 0) recorder().await_devices();
    recorder().note_ending({EndKind::exited, status & 0xff});
}

// Handlers run in reverse, so one that is set this early sees the calls that all the others make.
__attribute__((constructor)) void watch_for_exit() {
    on_exit(on_process_exit, nullptr);
    next_quick_exit.get();
}

}  // namespace

void watch_for_ending() {
    watched_process = getpid();
    watch_signals();
}

bool is_watched_process() { return watched_process != 0 && getpid() == watched_process; }

}  // namespace lockstep::capture

// Without these, a rank that leaves in a hurry, as Python's forked workers do, would seem to have been killed.
extern "C" __attribute__((visibility("default"))) void _exit(int status) {
    lockstep::capture::note_hurried_exit(status);
    while (true) syscall(SYS_exit_group, status);
}

extern "C" __attribute__((visibility("default"))) void _Exit(int status) noexcept { _exit(status); }

extern "C" __attribute__((visibility("default"))) void quick_exit(int status) noexcept {
    lockstep::capture::note_hurried_exit(status);
    lockstep::capture::next_quick_exit.get()(status);
    __builtin_unreachable();
}
