#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/comm.hpp"
#include "model/fingerprint.hpp"
#include "model/message.hpp"
#include "model/process.hpp"
#include "model/trace.hpp"

// What liblockstep.so offers to the hooks: the MPI back ends, the Python extension and the NCCL hooks. All come from
// one build, so this is no public interface.
namespace lockstep::capture {

enum class PayloadMode : uint8_t { none, hash, full };

struct Settings {
    PayloadMode payload = PayloadMode::none;
    bool stacks = false;
    bool messages = false;
    bool guard = false;
    bool supervised = false;
    std::string repair;  // LOCKSTEP_REPAIR as given; empty for none
    int64_t hang_after_ns = 60'000'000'000;
    size_t most_call_site_bytes = 64 << 10;  // less under a small size cap
};

// A place in interpreted code, from make_script_site. Keep it for the next call from that place.
struct ScriptSite;
using ScriptSitePtr = std::shared_ptr<const ScriptSite>;

// The array behind a buffer, from make_array. Keep it for the next call with such an array.
struct Array {
    std::shared_ptr<const Tensor> tensor;
    Device device;  // Memory::unknown leaves it to the device query
    uint64_t identity = 0;
};

// One rank's end of a communicator. It counts the calls, and closes with its last reference.
struct CommEnd;
using CommEndPtr = std::shared_ptr<CommEnd>;

// One per thread, at a fixed address. An outer layer sets the pointers before it calls down and puts the old values
// back afterwards; what they point to must last that long.
struct OuterCall {
    const ScriptSite* script_site = nullptr;  // replaces the return address in every hook, Waits and constructors too
    // By MPI's argument position; a broadcast's buffer is `send`. Insignificant sides are dropped, and with
    // MPI_IN_PLACE the remaining array goes to the remaining side. The parts of a composite ignore both.
    const Array* send = nullptr;
    const Array* recv = nullptr;
    const CommEndPtr* comm_end = nullptr;  // for a composite from composite.h that names no MPI communicator
    uint32_t suppressed = 0;  // while above 0, an outer layer records the call and the hooks below pass it through
    uint64_t mpi_calls = 0;   // counts the MPI hooks entered, which tells whether a binding reached MPI
};

// Where a call came from: the script site if there is one, else the thread's OuterCall::script site, else the stack
// from the return address outwards.
struct Caller {
    const ScriptSite* script_site = nullptr;
    const void* return_address = nullptr;
    const void* depth = nullptr;  // any place in the hook's frame, if it is at hand; it saves unwinding twice
};

struct CommEndInfo {
    uint64_t identity = 0;  // the same on all members
    CommKind kind = CommKind::intra;
    std::string name;  // may be empty
    int32_t member = 0;
    int32_t size = 1;
    int32_t first_group_size = 0;
    std::vector<int32_t> world_ranks;  // of all members; may be empty, since the fold can rebuild it
    CommEndPtr parent;
    int64_t parent_seq = no_seq;
    Caller made_by;
    bool matchable = true;
    std::shared_ptr<const Neighbors> neighbors;
    std::vector<int32_t> cartesian_dims;
    std::vector<bool> cartesian_periods;
    Op constructor = Op::unknown;  // goes into the name that an unnamed comm end gets
    std::string description;
};

// A call ready to be entered any number of times, by one thread at a time. Preparing is slow and entering is fast.
struct Prepared;
using PreparedPtr = std::shared_ptr<Prepared>;

// An entered call or a posted message. False if it was not recorded; every function takes that too.
struct Call {
    uint64_t index = ~uint64_t{0};
    // Bit fields, so that a Call travels in two registers.
    int64_t seq : 63 = no_seq;
    bool keeps_data : 1 = false;  // --payload full and its selector want this call's data

    explicit operator bool() const { return index != ~uint64_t{0}; }
};

struct Training;
class AnswerLog;
class Feed;

// The memory behind one side of a call. Its layout comes from the Buffer: the tensor's strides unless it is
// raw_memory, else the datatype, count and blocks.
struct Region {
    const void* address = nullptr;
    const Buffer* buffer = nullptr;  // null for no data
    // 0 for one checksum of `count` items. Else one each for this many blocks of `count` items that lie end to end.
    // A Buffer with blocks has one checksum per block.
    int32_t peers = 0;
    bool blocks_adjoin = false;  // ignore the blocks' displacements, as for Reduce_scatter
    // A CUDA stream. The memory is then read by a kernel that is queued on it, and the checksums are stored later.
    std::optional<void*> stream;
    const Training* training = nullptr;  // for an input; see capture/payload/training.hpp
};

// One thing that a blocked thread waits for; see WaitTarget.
struct Awaited {
    WaitKind kind = WaitKind::receive;
    int32_t peer = unknown_rank;
    int32_t tag = -1;
    const CommEnd* comm_end = nullptr;
    Call call;
};

struct Blocked {
    std::string_view function;
    Caller caller;
    bool any = false;
    bool incomplete = false;
    std::span<const Awaited> targets;
    // From prepare_message, if the wait may be for messages. It takes the place of the function and the caller, and
    // must last until those messages have been ended.
    Prepared* call = nullptr;
    bool since_post = false;  // the wait is part of the call that has just posted a message
};

// Whom a message is for or from, as in Message.
struct Envelope {
    int32_t peer = 0;
    uint8_t wildcards = 0;  // Message::any_peer and Message::any_tag
    int64_t tag = 0;
    int64_t count = 0;
};

struct MessageEnd {
    MessageState state = MessageState::done;  // `open` for one that has only been matched
    Envelope posted;                          // without its wildcards, once they have been matched
    const Envelope* matched = nullptr;        // where the library has told
    int64_t unfilled_bytes = unknown_bytes;
    bool waited = false;  // it came to an end in the thread's last wait, which is over
    bool by_chance = false;
};

// Calls that a library will make from compiled code, on whichever thread, and what an outer layer knows of them.
struct Announcement {
    std::string library;  // the start of its path
    Op op = Op::unknown;
    int64_t count = 0;  // of the primary side
    Dtype dtype = Dtype::unknown;
    ScriptSitePtr script_site;  // these may be empty
    Array send;
    Array recv;
};

struct Membership {
    int32_t rank = 0;
    int32_t world_size = 1;
    std::string library;
    bool threads_call = false;
    bool helpers_known = false;  // the library started all its threads within start_helper_threads
};

// The process's one recorder. Any thread may call it. It never throws and never calls Python; on trouble it warns once
// and does nothing from then on.
class Recorder {
public:
    [[nodiscard]] virtual const Settings& settings() noexcept = 0;
    // Opens the spool. The first layer to call it gives the process its rank; later calls only add their library.
    virtual void join(const Membership& membership) noexcept = 0;
    // False before join, after trouble, and in a child forked after join.
    [[nodiscard]] virtual bool recording() noexcept = 0;
    // The rank from the first join, or unknown_rank.
    [[nodiscard]] virtual int32_t world_rank() noexcept = 0;
    // Without `lockstep run`, rank 0 then folds the trace as it exits. Call it once the last collective is done.
    virtual void fold_if_unsupervised() noexcept = 0;

    // These work before join too. Frames come innermost first, and the fold finds the user's among them.
    [[nodiscard]] virtual ScriptSitePtr make_script_site(std::span<const Site> frames) noexcept = 0;
    [[nodiscard]] virtual Array make_array(Tensor tensor, Device device) noexcept = 0;
    [[nodiscard]] virtual OuterCall& outer_call() noexcept = 0;
    [[nodiscard]] virtual Device device_of(const void* address) noexcept = 0;
    virtual void label_next_call(std::string_view label) noexcept = 0;
    virtual void step() noexcept = 0;
    // A step that a framework has ended. It counts only until the program marks one itself.
    virtual void implied_step() noexcept = 0;
    // See Observation. Before join, it is lost.
    virtual void observe(ObservationKind kind, std::vector<std::string> names, std::vector<int64_t> numbers,
                         Caller caller) noexcept = 0;
    // A warning prints "lockstep: TEXT" on standard error once per text. A gap is recorded, at join if not before, and
    // rank 0 prints it unless `lockstep run` will.
    virtual void warn(std::string_view text) noexcept = 0;
    virtual void gap(const Gap& gap) noexcept = 0;
    // A thread that starts between these two, and calls MPI before the end, works for a library that an outer layer
    // records. The hooks pass all its calls through.
    virtual void begin_library_start() noexcept = 0;
    virtual void end_library_start() noexcept = 0;
    // It replaces an earlier announcement of the same calls.
    virtual void announce(Announcement calls) noexcept = 0;

    [[nodiscard]] virtual CommEndPtr open_comm_end(const CommEndInfo& info) noexcept = 0;
    virtual void rename_comm_end(CommEnd& comm_end, std::string_view name) noexcept = 0;
    // The comm end is null for a local call and for a call from outside the group.
    [[nodiscard]] virtual PreparedPtr prepare(CommEndPtr comm_end, Fingerprint call, Caller caller) noexcept = 0;
    // Takes the comm end's next number and the thread's label. Inside a composite, the call is a part of it.
    virtual Call enter(Prepared& call) noexcept = 0;
    // The call returned or completed, on any thread. Record its error and payload first.
    virtual void exit(Call call) noexcept = 0;
    virtual void fail(Call call, const CallError& error) noexcept = 0;

    // In place of exit, for a call that a device runs and reports on: the host's return, then the device's start if it
    // is known, then its finish. Any thread may tell them, with times on CLOCK_MONOTONIC.
    virtual void queued(Call call, int64_t time_ns) noexcept = 0;
    virtual void started(Call call, int64_t time_ns) noexcept = 0;
    virtual void finished(Call call, int64_t time_ns) noexcept = 0;
    // What this thread hands to NCCL between these two belongs to an outer layer's call. The end takes the place of
    // exit.
    virtual void begin_queueing(Call call) noexcept = 0;
    virtual void end_queueing(Call call) noexcept = 0;

    // The comm end of an MPI_Comm handle (its value, not its address); null for MPI_COMM_NULL and before MPI_Init.
    [[nodiscard]] virtual CommEndPtr mpi_comm_end(uintptr_t comm) noexcept = 0;
    // Until the matching end, this thread's calls are parts. Inner composites are ignored. `amended` replaces the
    // fingerprint, for sizes that only show at the end.
    virtual void begin_composite(Prepared& call) noexcept = 0;
    virtual void end_composite(const CallError* error, const Fingerprint* amended) noexcept = 0;
    // Records a call that a binding refused before the library saw it, so it uses up no number.
    virtual void refuse(Prepared& call, const CallError& error) noexcept = 0;

    // With --payload: call record_input after enter and record_output before exit, on the same Payload. Data that
    // cannot be read, such as device memory without a stream, is left out. For a nonblocking call, pass the input again
    // if the call does not write to it, which sets input_changed. A payload with vectors_changed is stored even without
    // --payload.
    virtual void record_input(Call call, Payload& payload, const Region& input) noexcept = 0;
    virtual void record_output(Call call, Payload& payload, const Region& output, const Region& input) noexcept = 0;

    // What this thread is about to block on, and that it no longer does.
    virtual void begin_wait(const Blocked& wait) noexcept = 0;
    virtual void end_wait() noexcept = 0;
    // Like exit, for a call that completed in the thread's present or last wait: it also keeps when the wait began.
    virtual void exit_after_wait(Call call) noexcept = 0;

    // Messages. `arguments` is as in MessageContext, and empty for a call that only waits or starts. The result is for
    // the calling thread. `fail`, `record_input` and `record_output` take a message as they take a call.
    [[nodiscard]] virtual PreparedPtr prepare_message(CommEndPtr comm_end, std::string_view function,
                                                      Fingerprint arguments, Caller caller) noexcept = 0;
    // Before the library sees it.
    virtual Call post(Prepared& as, const Envelope& envelope) noexcept = 0;
    // On any thread. A message may be ended again for as long as may_yet_end holds for its state.
    virtual void end_message(Call message, Prepared& as, const MessageEnd& end) noexcept = 0;
    // A message of this world rank was the last that the thread's wait or polls were for. The wait is over.
    virtual void held_up_by(int32_t rank, bool in_wait) noexcept = 0;

    // Null unless this rank's record is to serve `lockstep debug`, and before join. See capture/rerun/answer_log.hpp.
    [[nodiscard]] virtual AnswerLog* answer_log() noexcept = 0;
    // Null unless `lockstep debug` runs this process. Then record_output writes the recorded result into the output.
    [[nodiscard]] virtual Feed* feed() noexcept = 0;

    // The first ending holds. Exit and fatal signals are seen without help.
    virtual void note_ending(Ending ending) noexcept = 0;
    // Marks this rank as stopped by the guard, and has one rank of the job print the reason and, unless `lockstep run`
    // will, the report. It returns when that is done; the caller then ends the job, with status 1.
    virtual void report_guard_stop(std::string_view reason) noexcept = 0;

protected:
    ~Recorder() = default;
};

}  // namespace lockstep::capture

// Outside liblockstep.so, find this with dlsym. A preload is not needed.
extern "C" __attribute__((visibility("default"))) lockstep::capture::Recorder* lockstep_recorder_v1() noexcept;
