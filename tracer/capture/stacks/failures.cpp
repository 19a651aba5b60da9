#include "capture/stacks/failures.hpp"

#include <dlfcn.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdlib>

#include "capture/front/endings.hpp"
#include "capture/front/kept_errno.hpp"
#include "capture/front/python_frames.hpp"
#include "capture/front/signals.hpp"
#include "capture/stacks/sampler.hpp"
#include "capture/stacks/thrown_exception.hpp"
#include "capture/stacks/unwinder.hpp"
#include "model/text.hpp"

namespace lockstep::capture {
namespace {

using Frames = std::span<const NativeFrame>;

// A run-time system that takes faults as part of its work must not pay for each.
constexpr int most_doubtful_crashes = 4;
constexpr int64_t patience_for_other_threads_ns = 1'000'000'000;

spool::Writer* writer = nullptr;
Sampler* sampler = nullptr;
// The C library leaves its last words here, such as a failed assertion: their length and then their text.
const void* abort_message = nullptr;
constinit std::atomic<int> doubtful_crashes = 0;
constinit std::atomic<bool> crash_was_handled = false;

// Threads may fail side by side. The later one must not end the process while the first is writing.
class Turn {
public:
    Turn() noexcept {
        const int64_t deadline_ns = spool::monotonic_ns() + patience_for_other_threads_ns;
        for (uint32_t heard = passed.rings(); !(mine_ = !taken.exchange(true)); heard = passed.rings()) {
            if (!passed.wait(heard, deadline_ns)) return;
        }
    }
    ~Turn() {
        if (!mine_) return;
        taken = false;
        passed.ring();
    }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;

    explicit operator bool() const { return mine_; }

private:
    static inline constinit std::atomic<bool> taken = false;
    static inline constinit spool::Bell passed;
    bool mine_ = false;
};

// The failure in the spool. Only the thread whose turn it is may change these.
struct Kept {
    enum class Kind : uint8_t { nothing, unwinding, doubtful_crash, certain };
    long thread_id = 0;
    int64_t time_ns = 0;
    uintptr_t crash_address = 0;
};
Kept kept;
bool sampled_at_end = false;
constinit std::atomic<Kept::Kind> kept_kind = Kept::Kind::nothing;

void keep(spool::RawFailure failure, Kept::Kind kind, uintptr_t crash_address = 0) {
    const long id = syscall(SYS_gettid);
    if (kept_kind == Kept::Kind::certain) return;
    if (kept_kind == Kept::Kind::doubtful_crash && kept.thread_id != id) return;
    // Handlers pass a crash on, so it comes by several times.
    const bool is_repeat = kept_kind == Kept::Kind::doubtful_crash && kept.crash_address == crash_address;
    kept_kind = kind;
    if (is_repeat) return;
    if (failure.facts.time_ns == 0) failure.facts.time_ns = spool::monotonic_ns();
    failure.facts.thread = peek_at_thread_number();
    kept = {id, failure.facts.time_ns, crash_address};
    sampled_at_end = false;
    writer->save(std::move(failure));
}

void forget(Kept::Kind kind) {
    if (kept_kind != kind) return;
    const KeptErrno kept_errno;
    if (const Turn turn; turn && kept_kind == kind) {
        kept_kind = Kept::Kind::nothing;
        sampled_at_end = false;
        writer->clear_failure();
    }
}

// This thread's stack as it ends the process.
class LastStack {
public:
    explicit LastStack(const Registers& registers) : all_{unwinder_.walk(registers).frames}, frames_{all_} {
        // Where the thread was when the first crash came, or else the first signal, tells more than the handlers do.
        for (auto frame = all_.begin(); frame != all_.end(); ++frame) {
            if (frame->signal_context == 0) continue;
            const bool is_covered = frame != all_.begin() && unwinder_.lies_in(frame[-1], &writer);
            const int signal = is_covered ? signal_at(unwinder_.memory(), frame->signal_context) : 0;
            if (is_crash(signal)) crash_ = signal;
            if (is_crash(signal) || crash_ == 0) frames_ = {frame + 1, all_.end()};
        }
    }

    [[nodiscard]] spool::RawStack stack() const { return Unwinder::stack_of(frames_, syscall(SYS_gettid)); }

    // `signal` serves where the stack cannot be walked.
    void keep_failure_if_any(int signal, Kept::Kind kind) {
        if (crash_ != 0) signal = crash_;
        spool::RawFailure failure;
        const std::optional<ThrownException> thrown =
            signal == 0 || signal == SIGABRT ? uncaught_exception(unwinder_, frames_) : std::nullopt;
        if (thrown) {
            frames_ = thrown->frames;
            failure = {{.cause = Failure::Cause::exception, .what = thrown->mangled_type, .text = thrown->text}, true};
        } else if (signal != 0) {
            failure.facts = {.what = signal_name(signal), .text = signal == SIGABRT ? last_words() : ""};
        } else {
            return;
        }
        failure.stack = stack();
        keep(std::move(failure), kind, frames_.empty() ? 1 : frames_.front().address);
    }

    // Once main has returned or Python has shut down, nothing of the program is left on the stack.
    [[nodiscard]] bool shows_the_program() {
        if (Unwinder::has_interpreter(frames_)) return !python_frames_of(syscall(SYS_gettid)).empty();
        const auto is_systems = [&](const NativeFrame& frame) {
            return unwinder_.lies_in(frame, &writer) || unwinder_.lies_in(frame, abort_message) ||
                   &frame == &all_.back();
        };
        return !std::ranges::all_of(frames_, is_systems);
    }

private:
    std::string last_words() {
        CheckedMemory& memory = unwinder_.memory();
        const uintptr_t message = memory.get<uintptr_t>(reinterpret_cast<uintptr_t>(abort_message)).value_or(0);
        std::string text = message != 0 ? memory.text(message + sizeof(unsigned), longest_failure_text) : "";
        while (text.ends_with('\n')) text.pop_back();
        return text;
    }

    Unwinder unwinder_;
    std::vector<NativeFrame> all_;
    Frames frames_;
    int crash_ = 0;
};

// The lookout may read what `work` makes after this thread has given up waiting, so the memory is never given back.
template <typename Work>
[[gnu::noinline]] void at_the_end(const Work& work) noexcept {
    if (writer == nullptr || !is_watched_process() || !writer->recording()) return;
    const Registers registers = registers_here();
    alignas(ScratchMemory) std::byte room[sizeof(ScratchMemory)];
    (new (room) ScratchMemory)->run([&] {
        if (const Turn turn; turn) {
            LastStack stack{registers};
            work(stack);
        }
    });
}

void take_last_samples(LastStack& stack) {
    if (std::exchange(sampled_at_end, true)) return;
    sampler->take_last_samples(stack.shows_the_program() ? new spool::RawStack{stack.stack()} : nullptr);
}

}  // namespace

void watch_for_failures(spool::Writer& process_writer, Sampler& process_sampler) {
    abort_message = dlsym(RTLD_DEFAULT, "__abort_msg");
    find_cxx_library();
    Unwinder::find_python();
    sampler = &process_sampler;
    writer = &process_writer;
}

void keep_stacks_at_signal(int signal, bool doubtful) noexcept {
    if (doubtful && doubtful_crashes++ >= most_doubtful_crashes) return note_handled_crash();
    at_the_end([&](LastStack& stack) {
        stack.keep_failure_if_any(is_crash(signal) ? signal : 0,
                                  doubtful ? Kept::Kind::doubtful_crash : Kept::Kind::certain);
        take_last_samples(stack);
    });
}

void forget_doubtful_crash() noexcept { forget(Kept::Kind::doubtful_crash); }

void note_handled_crash() noexcept { crash_was_handled = true; }

void keep_stacks_at_exit(bool failed) noexcept {
    if (!failed) forget(Kept::Kind::unwinding);
    if (!failed && !crash_was_handled) return;
    at_the_end([&](LastStack& stack) {
        stack.keep_failure_if_any(0, Kept::Kind::certain);
        if (failed) take_last_samples(stack);
    });
}

}  // namespace lockstep::capture

using namespace lockstep;
using namespace lockstep::capture;

void lockstep_note_mpi_error(std::string_view function, std::string_view text) noexcept {
    at_the_end([&](LastStack& stack) {
        const Failure facts{
            .cause = Failure::Cause::mpi_error, .what = std::string{function}, .text = std::string{text}};
        keep({.facts = facts, .stack = stack.stack()}, Kept::Kind::certain);
    });
}

void lockstep_note_exception(const ScriptException* exception) noexcept {
    if (writer == nullptr || !is_watched_process()) return;
    if (exception == nullptr) return forget(Kept::Kind::unwinding);
    ScratchMemory{}.run([&] {
        const Turn turn;
        if (!turn) return;
        spool::RawFailure failure{{.cause = Failure::Cause::exception,
                                   .what = std::string{exception->type.substr(0, longest_failure_text)},
                                   .text = std::string{exception->text.substr(0, longest_failure_text)},
                                   .unwinding = exception->unwinding}};
        if (exception->was_unwinding && kept_kind == Kept::Kind::unwinding) failure.facts.time_ns = kept.time_ns;
        for (const Site& frame : exception->frames)
            failure.stack.emplace_back(spool::Frame{frame}).site.role = FrameRole::inner;
        keep(std::move(failure), exception->unwinding ? Kept::Kind::unwinding : Kept::Kind::certain);
    });
}
