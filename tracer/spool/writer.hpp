#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "model/fingerprint.hpp"
#include "model/process.hpp"
#include "spool/call_site.hpp"
#include "spool/clock.hpp"
#include "spool/comm_end.hpp"
#include "spool/location.hpp"
#include "spool/records.hpp"
#include "spool/slot.hpp"
#include "spool/snapshot.hpp"
#include "spool/wait_slot.hpp"
#include "spool/window.hpp"

namespace lockstep::spool {

struct MessageArea;
struct MessageRing;

// Of those under MPI.
enum class MessagesKept : uint8_t { none, tail, all };

struct WriterOptions {
    std::string trace;  // as claim_or_rename returned it
    std::string run_id;
    int32_t rank = 0;
    int32_t world_size = 1;
    std::string library;
    bool threads_call = false;
    uint64_t max_bytes = default_max_bytes;
    PathRules paths;
    bool keeps_stacks = false;  // leaves room for samples and a failure
    MessagesKept messages = MessagesKept::none;
    // Called when the writer gives up, on any thread and usually on one rank only, with a sentence that names the path.
    std::function<void(std::string_view)> warn;
    // Called in its place when memory has run out. It must not throw.
    std::function<void()> out_of_memory;
    // Called a few times a second, on the writer's own thread. It must not throw.
    std::function<void()> on_beat;

    // Found out where empty. Processes of one run with different `launch` texts are in different worlds.
    std::string host;
    std::string launch;
    // Records in the host's memory, from where the file is filled. This is chosen anyway on network and copy-on-write
    // file systems, and with LOCKSTEP_SPOOL_MODE=write.
    bool avoid_mapping = false;
    // The path of lockstep-copier, which fills it then. Without that, a thread does.
    std::string copier;
};

// All that the calls of a loop share. One thread at a time may use it. After changing a field, call changed().
struct Context {
    CommEndPtr comm_end;  // null for a call on no communicator
    Fingerprint fingerprint;
    CallSitePtr call_site;  // may be null
    std::string label;
    uint32_t thread = 0;
    Nesting nesting = Nesting::single;

    void changed() { defined_until = 0; }

    // The Writer's.
    Position defined_until = 0;
    uint64_t number = 0;
};

// Writes one process's spool file. Any thread may call it. Only `open` throws; after trouble, and in a forked child,
// every function does nothing. A call is known by its entry's position, and every function accepts no_position.
// enter, exit and the waits take no lock, allocate nothing and make no system call on their usual path.
class Writer {
public:
    // Throws Error, with a sentence that names the path.
    [[nodiscard]] static std::unique_ptr<Writer> open(WriterOptions options);
    // A job never destroys its writer, since other threads and exit handlers may still call it.
    ~Writer();

    // The errno that kept a copier from starting, or 0.
    [[nodiscard]] int copier_error() const noexcept;
    [[nodiscard]] bool recording() const noexcept { return !stopped_->load(std::memory_order_relaxed); }

    // Null once the recording has stopped.
    [[nodiscard]] CommEndPtr open_comm_end(CommEnd comm_end) noexcept;
    void rename_comm_end(CommEnd& comm_end, std::string_view name) noexcept;

    // `seq` is ignored without a comm end.
    Position enter(Context& context, int64_t seq) noexcept { return enter(context, seq, ticks()); }
    Position enter(Context& context, int64_t seq, uint64_t when) noexcept {
        const Position position = window_.reserve(context.defined_until);
        if (position == no_position) [[unlikely]] {
            return enter_slowly(context, seq, when);
        }
        window_.publish(position, Slot::make(position, Tag::entry, entry_operand(context.number, seq), when));
        window_.count_call();
        return position;
    }
    void exit(Position call) noexcept { exit(call, ticks()); }
    void exit(Position call, uint64_t when) noexcept { mark(Tag::exit, call, when); }
    // Before exit: when the Wait that completes the call began, from WaitSlot::since or ticks.
    void waited(Position call, uint64_t since_ticks) noexcept { mark(Tag::waited, call, since_ticks); }
    [[nodiscard]] uint64_t ticks() const noexcept { return read_ticks(use_counter_); }
    [[nodiscard]] double ns_per_tick() const noexcept;

    // These are for a MessageWriter and its user. After `define`, a message may name the context's number. It returns
    // false once the recording has stopped, as the ring is null then.
    [[nodiscard]] bool define(Context& context) noexcept {
        return window_.head() < context.defined_until || define_slowly(context);
    }
    [[nodiscard]] int64_t calls_entered() const noexcept { return window_.calls(); }
    [[nodiscard]] MessageRing* open_message_ring() noexcept;
    [[nodiscard]] const MessageArea& message_area() const noexcept;
    void write(RecordKind kind, const std::string& body) noexcept;

    // For a call that a device runs: each stage at most once and in order, the last in place of exit.
    void advance(Position call, Stage stage, int64_t monotonic_ns) noexcept;

    // These come before the call's exit. A second one of a kind replaces the first.
    void fail(Position call, const CallError& error) noexcept;
    void payload(Position call, const Payload& payload) noexcept;
    // Gives the call this context, which may differ from its first only in the fingerprint.
    void amend(Position call, Context& context) noexcept;

    // Compresses and stores the data unless it is there already, and returns its key for a Payload. Returns 0, and
    // records a gap, for data too large for the size cap.
    [[nodiscard]] uint64_t store_data(std::span<const std::byte> data) noexcept;

    void step() noexcept;
    // Fills in the ordinal, the time and the call site, which may be null.
    void observe(ObservationRecord observation, const CallSite* call_site) noexcept;
    void gap(const Gap& gap) noexcept;  // repeats are ignored
    void add_library(std::string_view library, bool threads_call) noexcept;
    // Stops the recording, and leaves this errno in the file as the reason. It needs no memory.
    void give_up(int error_number) noexcept;

    // Starts a thread with descriptors of its own, the lookout. It calls `look`, which must not throw, a few times a
    // second while the recording lasts. Only the first call of this counts.
    void start_lookout(std::function<void()> look);
    // Has the lookout look at once, and returns whether there is one. Safe in a signal handler.
    bool wake_lookout() noexcept;
    // The first changes whenever a call begins or ends, and the second whenever a wait does.
    [[nodiscard]] Position head() const noexcept { return window_.head(); }
    [[nodiscard]] uint64_t wait_activity() const noexcept;
    // These two are for the lookout.
    void set_busy_threads(uint64_t bits) noexcept;
    void save(Samples samples) noexcept;
    // These two are for the job's threads. They take no lock, and need no memory but that of operator new.
    void save(RawFailure failure) noexcept;
    void clear_failure() noexcept;

    // A thread takes a slot before its first wait, keeps it, and releases it when it ends. Null if none is free.
    [[nodiscard]] WaitSlot* take_wait_slot(uint32_t thread) noexcept;
    // Follow it with WaitSlot::add for each target and then WaitSlot::begin.
    void describe_wait(WaitSlot& slot, std::string_view function, const CallSite* call_site) noexcept {
        if (call_site != nullptr && window_.head() >= call_site->defined_until.load(std::memory_order_relaxed))
            [[unlikely]] {
            define_slowly(*call_site);
        }
        slot.describe(function, call_site != nullptr ? call_site->identity : 0);
    }

    // For the end of a process, after which no heartbeat would tell of trouble with the file.
    void verify() noexcept;
    // The first ending holds. Calls may still follow it. Safe in a signal handler.
    void end(Ending ending) noexcept;
    // The signal behind the ending was not fatal after all. Safe in a signal handler.
    void retract_end() noexcept;
    // For a handler of SIGBUS: whether the fault came from the spool's having been truncated. The store may then be
    // repeated, and the recording stops.
    [[nodiscard]] bool absorb_fault(const void* address) noexcept;
    // Stops recording for good, so that the fold may finish the trace while this process still lives.
    void close() noexcept;

private:
    struct State;

    explicit Writer(WriterOptions options);

    void mark(Tag tag, Position call, uint64_t when) noexcept {
        if (call == no_position) return;
        const Position position = window_.reserve(no_position);
        if (position == no_position) [[unlikely]] {
            return mark_slowly(tag, call, when);
        }
        window_.publish(position, Slot::make(position, tag, position - call, when));
    }
    [[gnu::cold]] Position enter_slowly(Context& context, int64_t seq, uint64_t when) noexcept;
    [[gnu::cold]] void mark_slowly(Tag tag, Position call, uint64_t when) noexcept;
    [[gnu::cold]] bool define_slowly(Context& context) noexcept;
    [[gnu::cold]] void define_slowly(const CallSite& call_site) noexcept;

    Window window_;
    bool use_counter_ = false;
    std::unique_ptr<State> state_;
    const std::atomic<bool>* stopped_;  // the state's
};

}  // namespace lockstep::spool
