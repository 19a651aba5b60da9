#include "capture/stacks/stack_timer.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>

#include "capture/stacks/thread_state.hpp"
#include "capture/stacks/unwinder.hpp"

namespace lockstep::capture {
namespace {

// The C library has had a handler for it since the process started its second thread, to pass on setuid.
constexpr int timer_signal = 33;

struct KernelAction {
    void (*handler)(int, siginfo_t*, void*);
    unsigned long flags;
    void (*restorer)();
    uint64_t mask;
};
KernelAction library_action;

bool exchange_action(const KernelAction* wanted, KernelAction* old) {
    return syscall(SYS_rt_sigaction, timer_signal, wanted, old, sizeof(KernelAction::mask)) == 0;
}

// Null if the walk does not get out of the signal handler.
spool::RawStack* interrupted_stack(const Registers& in_handler, long thread_id) {
    Unwinder unwinder;
    const std::vector<NativeFrame> frames = unwinder.walk(in_handler).frames;
    const auto handler = std::ranges::find_if(frames, &NativeFrame::signal_context);
    if (handler == frames.end()) return nullptr;
    return new spool::RawStack{Unwinder::stack_of({handler + 1, frames.end()}, thread_id)};
}

}  // namespace

bool StackTimer::catch_signal() {
    if (!machine_is_known || !exchange_action(nullptr, &library_action) || (library_action.flags & SA_SIGINFO) == 0)
        return false;
    KernelAction action = library_action;
    action.handler = on_signal;
    return exchange_action(&action, nullptr);
}

void StackTimer::on_signal(int signal, siginfo_t* details, void* context) {
    if (details->si_code != SI_TIMER) return library_action.handler(signal, details, context);
    static_cast<StackTimer*>(details->si_value.sival_ptr)->take_stack();
}

void StackTimer::take_stack() noexcept {
    const long id = syscall(SYS_gettid);
    // The signal of a timer that has been deleted may still come.
    if (State expected = State::aimed; thread_id_ != id || !state_.compare_exchange_strong(expected, State::answering))
        return;
    const Registers registers = registers_here();
    if (memory_) memory_->run([&] { stack_ = interrupted_stack(registers, id); });
    state_ = State::answered;
}

bool StackTimer::aim(long thread_id) {
    static const bool catches_signal = catch_signal();
    if (!catches_signal || state_ != State::free) return false;
    sigevent event{.sigev_value = {.sival_ptr = this}, .sigev_signo = timer_signal, .sigev_notify = SIGEV_THREAD_ID};
    event._sigev_un._tid = static_cast<pid_t>(thread_id);
    if (syscall(SYS_timer_create, user_time_clock(thread_id), &event, &kernel_timer_) != 0) return false;
    memory_.emplace();
    stack_ = nullptr;
    thread_id_ = thread_id;
    state_ = State::aimed;
    const itimerspec at_next_tick{.it_value = {.tv_nsec = 1}};
    syscall(SYS_timer_settime, kernel_timer_, 0, &at_next_tick, nullptr);
    return true;
}

void StackTimer::withdraw() {
    State state = State::aimed;
    state_.compare_exchange_strong(state, State::free);
    if (state == State::free || state == State::answering) return;
    syscall(SYS_timer_delete, kernel_timer_);
    memory_.reset();
    thread_id_ = 0;
    state_ = State::free;
}

}  // namespace lockstep::capture
