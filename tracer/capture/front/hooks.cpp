// The MPI functions that liblockstep.so exports, as listed in hook_names.cmake.
//
// A Fortran hook only notes its caller and goes on to the library's own binding, which converts the arguments and calls
// the C function. Some bindings call it as PMPI_, so those names are exported too; every other call to them passes by.
#include "capture/front/hooks.hpp"

#include <atomic>
#include <utility>

#include "capture/front/mpi_library.hpp"
#include "capture/front/process_recorder.hpp"
#include "capture/rerun/feed_client.hpp"

namespace lockstep::capture {

constinit thread_local Thread this_thread __attribute__((tls_model("initial-exec")));

namespace {

#define LOCKSTEP_FORTRAN(symbol, name)

enum HookIndex : uint16_t {
#define LOCKSTEP_C(name) hook_##name,
#include "hook_rows.inc"
#undef LOCKSTEP_C
};

constinit Hook hooks[] = {
#define LOCKSTEP_C(name) {#name},
#include "hook_rows.inc"
#undef LOCKSTEP_C
};

#undef LOCKSTEP_FORTRAN

// The definition that an exported symbol hides.
struct Hidden {
    const char* name;
    std::atomic<AnyFunction> function = nullptr;
};

int call_hidden(Hidden& hidden, const Words& words) {
    AnyFunction function = hidden.function.load(std::memory_order_relaxed);
    if (function == nullptr) hidden.function = function = find_hidden_function(hidden.name);
    return function != nullptr ? call_with(function, words) : report_missing_function(hidden.name);
}

[[gnu::cold, gnu::noinline]] int pass_through(const Invocation& invocation) {
    static constinit std::atomic<AnyFunction> found[std::size(hooks)] = {};
    std::atomic<AnyFunction>& function = found[invocation.hook - hooks];
    if (function == nullptr) function = find_hidden_function(invocation.hook->name);
    return function != nullptr ? call_with(function, invocation.words) : report_missing_function(invocation.hook->name);
}

[[gnu::always_inline]] inline uint64_t path_key_of(const Invocation& invocation, Thread& thread) {
    if (thread.outer.script_site != nullptr) [[unlikely]]
        return thread.outer.script_site->key;
    ThreadLog& log = thread.log != nullptr ? *thread.log : recorder().thread_log();
    return log.call_sites.key_of(invocation.return_address, &invocation);
}

[[gnu::noinline]] int dispatch(Invocation& invocation) {
    if (!mpi_is_bound.load(std::memory_order_acquire)) [[unlikely]] {
        bind_mpi();
    }
    Thread& thread = this_thread;
    if (thread.fortran_caller != nullptr) [[unlikely]] {
        invocation.return_address = std::exchange(thread.fortran_caller, nullptr);
        invocation.from_fortran = true;
    }
    ++thread.outer.mpi_calls;
    if (invocation.hook->handler == nullptr) return pass_through(invocation);
    invocation.thread = &thread;
    try {
        if (invocation.hook->needs_path) [[likely]] {
            invocation.site = path_key_of(invocation, thread);
            invocation.ticks = ProcessRecorder::now();
        }
        return invocation.hook->handler(invocation);
    } catch (const std::exception& error) {
        // What comes from inside the call is the program's own, thrown by one of its callbacks.
        if (invocation.stage == Invocation::Stage::inside) throw;
        recorder().give_up(error);
        if (invocation.stage == Invocation::Stage::after) return invocation.result;
        return invocation.hook->narrowed ? some_mpi_error : invocation.forward();
    }
}

#define LOCKSTEP_PARAMETERS \
    Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h, Word i, Word j, Word k, Word l, Word m
#define LOCKSTEP_WORDS a, b, c, d, e, f, g, h, i, j, k, l, m

[[gnu::noinline]] int from_profiling_name(Hidden& hidden, HookIndex index, const void* caller, const Words& words) {
    if (this_thread.fortran_caller == nullptr) {
        const bool communicates = hooks[index].op != Op::unknown || hooks[index].needs_path;
        if (FeedClient* const feed = communicates ? recorder().feed_client() : nullptr) [[unlikely]]
            feed->check_unseen_call(hidden.name, caller);
        return call_hidden(hidden, words);
    }
    Invocation invocation{words, &hooks[index]};
    return dispatch(invocation);
}

[[gnu::noinline]] int from_fortran(Hidden& hidden, HookIndex index, const void* caller, const Words& words) {
    Thread& thread = this_thread;
    // One Fortran binding may be built on another.
    if (thread.fortran_caller == nullptr) thread.fortran_caller = caller;
    FeedClient::fortran_words = words.data();
    const int result = call_hidden(hidden, words);
    if (std::exchange(thread.fortran_caller, nullptr) != nullptr && hooks[index].op != Op::unknown) {
        recorder().safely([] {
            recorder().gap({GapKind::untraced,
                            "This MPI's Fortran binding does not go through its C functions, so "
                            "collective calls from Fortran are missing."});
        });
    }
    return result;
}

}  // namespace

std::span<Hook> all_hooks() { return hooks; }

#define LOCKSTEP_EXPORT extern "C" __attribute__((visibility("default"))) int

#define LOCKSTEP_C(name)                                                                                    \
    LOCKSTEP_EXPORT name(LOCKSTEP_PARAMETERS) {                                                             \
        Invocation invocation{{LOCKSTEP_WORDS}, &hooks[hook_##name], nullptr, __builtin_return_address(0)}; \
        return dispatch(invocation);                                                                        \
    }                                                                                                       \
    LOCKSTEP_EXPORT P##name(LOCKSTEP_PARAMETERS) {                                                          \
        static constinit Hidden hidden{"P" #name};                                                          \
        return from_profiling_name(hidden, hook_##name, __builtin_return_address(0), {LOCKSTEP_WORDS});     \
    }

#define LOCKSTEP_FORTRAN(symbol, name)                                                           \
    LOCKSTEP_EXPORT symbol(LOCKSTEP_PARAMETERS) {                                                \
        static constinit Hidden hidden{#symbol};                                                 \
        return from_fortran(hidden, hook_##name, __builtin_return_address(0), {LOCKSTEP_WORDS}); \
    }

#include "hook_rows.inc"

}  // namespace lockstep::capture
