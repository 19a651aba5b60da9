// The tracer's handler covers the program's action for a signal: the kernel calls it, and it does what that action
// says. The functions that set and tell actions are hooked, so that they cover each new action and never show the
// cover.
#include "capture/front/signals.hpp"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "capture/front/endings.hpp"
#include "capture/front/kept_errno.hpp"
#include "capture/front/next_function.hpp"
#include "capture/front/process_recorder.hpp"
#include "capture/stacks/failures.hpp"

namespace lockstep::capture {
namespace {

using Action = struct sigaction;
using Handler = void (*)(int);

using NextSetter = NextFunction<Handler(int, Handler)>;
constinit NextFunction<int(int, const Action*, Action*)> next_sigaction{"sigaction"};
constinit NextFunction<int(const stack_t*, stack_t*)> next_sigaltstack{"sigaltstack"};
constinit NextSetter next_signal{"signal"};
constinit NextSetter next_sysv_signal{"sysv_signal"};
constinit NextSetter next_sigset{"sigset"};

__attribute__((constructor)) void find_next_functions() {
    next_sigaction.get();
    next_sigaltstack.get();
    for (NextSetter* next : {&next_signal, &next_sysv_signal, &next_sigset}) next->get();
}

constexpr int crash_signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
constexpr int outside_signals[] = {SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGXCPU};

Action covered_actions[NSIG];
// What the communication library has left, which mostly prints a stack and ends the process. A handler that comes
// later may take faults as part of the program's work, so a crash is recorded only once that one lets it through.
Handler first_handlers[NSIG];
void* own_stack = nullptr;

void on_signal(int signal, siginfo_t* details, void* context);

bool is_cover(Handler handler) { return reinterpret_cast<void*>(handler) == reinterpret_cast<void*>(on_signal); }

bool means_the_end(int signal, Handler handler) { return handler == SIG_DFL || handler == first_handlers[signal]; }

Action kernel_action(int signal) {
    Action action{};
    next_sigaction.get()(signal, nullptr, &action);
    return action;
}

bool is_pending(int signal) {
    sigset_t pending;
    return sigpending(&pending) == 0 && sigismember(&pending, signal) == 1;
}

// A stack overflow can be recorded only from the alternate stack.
bool needs_signal_stack(int signal, Handler handler) {
    return handler == SIG_DFL || (signal == SIGSEGV && means_the_end(signal, handler));
}

// An ignored signal must stay so over exec, and a program that handles one from outside decides itself how it ends.
void cover(int signal) {
    const bool crash = is_crash(signal);
    if ((!crash && std::ranges::count(outside_signals, signal) == 0) || !is_watched_process()) return;
    Action action = kernel_action(signal);
    const Handler handler = action.sa_handler;
    if (is_cover(handler) || handler == SIG_IGN || (handler != SIG_DFL && !crash)) return;
    covered_actions[signal] = action;
    action.sa_sigaction = on_signal;
    action.sa_flags = (action.sa_flags & static_cast<int>(~SA_RESETHAND)) | SA_SIGINFO;
    if (needs_signal_stack(signal, handler)) action.sa_flags |= SA_ONSTACK;
    next_sigaction.get()(signal, &action, nullptr);
}

void reset_to_default(int signal, Action action) {
    action.sa_handler = SIG_DFL;
    next_sigaction.get()(signal, &action, nullptr);
}

// For a handler that did not ask for the alternate stack, on which its cover runs. The signal is sent again and comes
// on the ordinary stack, or ends the process if that has overflowed. Returns false where the handler may run now.
bool redeliver_on_ordinary_stack(int signal, Action current, siginfo_t* details) {
    const KeptErrno kept;
    const bool is_second_delivery = (current.sa_flags & SA_ONSTACK) == 0;
    stack_t stack{};
    next_sigaltstack.get()(nullptr, &stack);
    if (!is_second_delivery && (stack.ss_flags & SS_ONSTACK) == 0) return false;
    current.sa_flags ^= SA_ONSTACK;
    next_sigaction.get()(signal, &current, nullptr);
    if (is_second_delivery) return false;
    // Under SA_NODEFER it would come at once. The return from this handler restores the mask.
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, signal);
    pthread_sigmask(SIG_BLOCK, &only, nullptr);
    if (syscall(SYS_rt_tgsigqueueinfo, getpid(), syscall(SYS_gettid), signal, details) != 0) raise(signal);
    return true;
}

void on_signal(int signal, siginfo_t* details, void* context) {
    const Action covered = covered_actions[signal];
    const bool watched = is_watched_process();
    const bool crash = is_crash(signal);
    // Without a preload there are no hooks, so the program can get hold of this function. It may then pass signals on
    // to it, which it would not to the default action, or put it back with signal(), which gives it no details.
    const Action current = kernel_action(signal);
    if (!crash && !is_cover(current.sa_handler)) return;
    const bool has_details = is_cover(current.sa_handler) && (current.sa_flags & SA_SIGINFO) != 0;
    const bool faulted = crash && has_details && details->si_code > 0;
    if (watched && faulted && signal == SIGBUS && recorder().absorb_fault(details->si_addr)) return;

    const bool ends = watched && means_the_end(signal, covered.sa_handler);
    if (ends) {
        recorder().note_signal({crash ? EndKind::crashed : EndKind::killed, signal});
        keep_stacks_at_signal(signal, /*doubtful=*/covered.sa_handler != SIG_DFL);
    } else {
        note_handled_crash();
    }
    if (covered.sa_handler == SIG_DFL) {
        reset_to_default(signal, covered);
        // A fault repeats itself on return, which leaves a true core dump. A trap or a memory error's notice does not.
        const bool repeats =
            faulted && details->si_code != SI_KERNEL && !(signal == SIGBUS && details->si_code == BUS_MCEERR_AO);
        if (!repeats) raise(signal);
        return;
    }
    const bool stack_is_imposed =
        needs_signal_stack(signal, covered.sa_handler) && (covered.sa_flags & SA_ONSTACK) == 0;
    if (stack_is_imposed && has_details && redeliver_on_ordinary_stack(signal, current, details)) return;
    if ((covered.sa_flags & static_cast<int>(SA_RESETHAND)) != 0) {
        reset_to_default(signal, covered);
        cover(signal);
    }
    if ((covered.sa_flags & SA_SIGINFO) != 0) {
        covered.sa_sigaction(signal, details, context);
    } else {
        covered.sa_handler(signal);
    }
    // Some run-time systems take faults as part of their work.
    if (ends && signal != SIGABRT && is_cover(kernel_action(signal).sa_handler) && !is_pending(signal)) {
        recorder().note_survival();
    }
}

// A handler cannot run on a stack that has overflowed. Those of the program that have SA_ONSTACK come here too, so it
// is as large as an ordinary stack. Its pages take no memory until they are used.
void provide_signal_stack() {
    constexpr size_t bytes = size_t{8} << 20;
    stack_t stack{};
    if (next_sigaltstack.get()(nullptr, &stack) != 0 || (stack.ss_flags & SS_DISABLE) == 0) return;
    void* const memory =
        mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) return;
    own_stack = memory;
    stack = {.ss_sp = memory, .ss_flags = 0, .ss_size = bytes};
    next_sigaltstack.get()(&stack, nullptr);
}

int set_action(int signal, const Action* wanted, Action* old) {
    if (next_sigaction.get()(signal, wanted, old) != 0) return -1;
    if (old != nullptr && is_cover(old->sa_handler)) {
        // siginterrupt changes this flag past the hooks.
        const int restart = old->sa_flags & SA_RESTART;
        *old = covered_actions[signal];
        old->sa_flags = (old->sa_flags & ~SA_RESTART) | restart;
    }
    if (wanted != nullptr) cover(signal);
    return 0;
}

Handler set_handler(NextSetter& next, int signal, Handler wanted) {
    Handler old = next.get()(signal, wanted);
    if (is_cover(old)) old = covered_actions[signal].sa_handler;
    cover(signal);
    return old;
}

int set_signal_stack(const stack_t* wanted, stack_t* old) {
    if (next_sigaltstack.get()(wanted, old) != 0) return -1;
    if (old != nullptr && own_stack != nullptr && old->ss_sp == own_stack) *old = {.ss_flags = SS_DISABLE};
    return 0;
}

}  // namespace

bool is_crash(int signal) { return std::ranges::count(crash_signals, signal) > 0; }

void watch_signals() {
    provide_signal_stack();
    for (const int signal : crash_signals) {
        first_handlers[signal] = kernel_action(signal).sa_handler;
        cover(signal);
    }
    for (const int signal : outside_signals) cover(signal);
}

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
#pragma GCC visibility push(default)
extern "C" {

int sigaction(int signal, const Action* wanted, Action* old) noexcept { return set_action(signal, wanted, old); }
int sigaltstack(const stack_t* wanted, stack_t* old) noexcept { return set_signal_stack(wanted, old); }
Handler signal(int number, Handler wanted) noexcept { return set_handler(next_signal, number, wanted); }
Handler bsd_signal(int number, Handler wanted) noexcept { return set_handler(next_signal, number, wanted); }
Handler ssignal(int number, Handler wanted) noexcept { return set_handler(next_signal, number, wanted); }
Handler sysv_signal(int number, Handler wanted) noexcept { return set_handler(next_sysv_signal, number, wanted); }
// What signal() means in strict ISO C.
Handler __sysv_signal(int number, Handler wanted) noexcept { return set_handler(next_sysv_signal, number, wanted); }
Handler sigset(int number, Handler wanted) noexcept { return set_handler(next_sigset, number, wanted); }

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

}  // namespace lockstep::capture
