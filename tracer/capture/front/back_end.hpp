#pragma once

#include <array>
#include <cstdint>
#include <exception>
#include <functional>
#include <string_view>

#include "capture/front/recorder.hpp"

// What passes between liblockstep.so, which exports the MPI functions but knows no ABI, and the back end for one ABI.
namespace lockstep::capture {

// Every argument of a hooked function is an integer or a pointer, which 64-bit platforms pass in a word each. So one
// signature serves all; the words past a function's last argument are never looked at.
using Word = uintptr_t;
using Words = std::array<Word, 13>;
using AnyFunction = int (*)(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word);

inline int call_with(AnyFunction function, const Words& words) {
    const auto& [a, b, c, d, e, f, g, h, i, j, k, l, m] = words;
    return function(a, b, c, d, e, f, g, h, i, j, k, l, m);
}

struct ThreadLog;
struct MpiThread;

// What the hooks keep per thread. It is small, because it lives in static thread-local storage.
struct Thread {
    OuterCall outer;
    const void* fortran_caller = nullptr;  // set while a Fortran binding converts its arguments
    uint32_t composite_depth = 0;
    bool has_annotated_arrays = false;
    ThreadLog* log = nullptr;  // the front's
    MpiThread* mpi = nullptr;  // the back end's
};

struct Invocation;

struct Hook {
    const char* name = nullptr;  // "MPI_Allreduce"
    AnyFunction next = nullptr;  // the library's function, or another tool's wrapper of it
    int (*handler)(Invocation&) = nullptr;
    Op op = Op::unknown;
    Form form = Form::blocking;
    bool needs_path = false;
    bool narrowed = false;  // --repair supplies this large-count function, so `next` takes an int
};

// One call of a hooked function.
struct Invocation {
    Words words;
    const Hook* hook = nullptr;
    Thread* thread = nullptr;
    const void* return_address = nullptr;
    // These two only if the hook needs_path.
    uint64_t site = 0;          // tells paths apart, those in interpreted code too
    uint64_t ticks = 0;         // when the call came; 0 while nothing is recorded
    bool from_fortran = false;  // through a Fortran binding, which may pass copies of arrays

    // How far the call got, should the tracer's own work throw.
    enum class Stage : uint8_t { before, inside, after };
    mutable Stage stage = Stage::before;
    mutable int result = 0;

    int forward() const {
        stage = Stage::inside;
        result = call_with(hook->next, words);
        stage = Stage::after;
        return result;
    }
    [[nodiscard]] Caller caller() const { return {.return_address = return_address, .depth = this}; }
};

// Finds what a wait waits for, where that costs too much to do for every short one.
class LateTargets {
public:
    // Calls `add` for each target. False if some are not known.
    virtual bool list(const std::function<void(const Awaited&)>& add) const = 0;

protected:
    ~LateTargets() = default;
};

class Host : public Recorder {
public:
    // The exported function of this name, or null.
    [[nodiscard]] virtual Hook* hook_named(std::string_view name) noexcept = 0;
    // The loaded MPI's symbol of this name, or null.
    [[nodiscard]] virtual void* mpi_symbol(const char* name) noexcept = 0;
    // "Open MPI 4.1.4"
    [[nodiscard]] virtual std::string_view mpi_name() noexcept = 0;
    [[nodiscard]] virtual Thread& thread() noexcept = 0;
    [[nodiscard]] virtual bool cuda_loaded() noexcept = 0;
    // What lockstep_buffer said about this address since the thread's last call, or null.
    [[nodiscard]] virtual const Tensor* annotated_array(const void* address) noexcept = 0;
    // What has been announced of this call, or null. It lasts as long as the process.
    [[nodiscard]] virtual const Announcement* announcement_of(const Fingerprint& call,
                                                              const void* return_address) noexcept = 0;
    // Runs `start`, and leaves the threads that it starts out of the numbering of the program's own.
    virtual void start_helper_threads(const std::function<void()>& start) = 0;
    // As in Recorder, with an Invocation's ticks: reading the clock is the largest part of recording a call.
    virtual Call enter_at(Prepared& call, uint64_t ticks) noexcept = 0;
    // `started_by` is the call that starts a persistent request.
    virtual Call post_at(Prepared& as, const Envelope& envelope, Prepared* started_by, uint64_t ticks) noexcept = 0;
    virtual void begin_wait_at(const Blocked& wait, uint64_t ticks) noexcept = 0;
    // For a call that completed in the wait that the thread has just ended.
    virtual void exit_with_wait(Call call) noexcept = 0;
    [[nodiscard]] virtual uint64_t ticks_in(int64_t ns) noexcept = 0;
    // After begin_wait. If the wait lasts, another thread asks for its targets, until they are withdrawn.
    virtual void offer_targets(const LateTargets& targets) noexcept = 0;
    virtual void withdraw_targets(const LateTargets& targets) noexcept = 0;
    // For the receive of a message that a probe has matched.
    virtual void redescribe_message(Call message, Prepared& as, int64_t count) noexcept = 0;
    virtual void note_cancelling(Call message) noexcept = 0;
    // The program has learnt something that depends on timing; see Message::by_chance.
    virtual void note_chance() noexcept = 0;
    // Around a Test or an Iprobe, which is such a thing.
    [[nodiscard]] virtual uint64_t begin_poll() noexcept = 0;
    virtual void end_poll(uint64_t since) noexcept = 0;
    // Stops the recording with a warning, after the tracer's own work has thrown this.
    virtual void give_up(const std::exception& cause) noexcept = 0;
    // The process has outlived any signal that looked fatal.
    virtual void note_survival() noexcept = 0;

protected:
    ~Host() = default;
};

struct BackEnd {
    // From an MPI_Comm's value, and from its address.
    CommEndPtr (*comm_end_of)(uintptr_t comm) = nullptr;
    CommEndPtr (*comm_end_at)(const void* comm) = nullptr;
};

// A back end exports this as lockstep_back_end_v1. It fills in the hooks.
using BackEndEntry = void(Host& host, BackEnd& back_end);

}  // namespace lockstep::capture
