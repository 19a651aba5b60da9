#pragma once

#include <array>
#include <atomic>
#include <exception>
#include <mutex>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "capture/front/back_end.hpp"
#include "capture/front/busy_threads.hpp"
#include "capture/front/call_sites.hpp"
#include "capture/front/error_stream.hpp"
#include "capture/front/hooks.hpp"
#include "capture/front/kept_errno.hpp"
#include "capture/front/message_recorder.hpp"
#include "capture/front/settings.hpp"
#include "capture/front/time_sheet.hpp"
#include "model/answer.hpp"
#include "spool/writer.hpp"

namespace lockstep::capture {

class FeedClient;
class PayloadRecorder;
class SpooledAnswers;

struct ScriptSite {
    uint64_t key = 0;  // no return address has its top bit set
    spool::CallSitePtr call_site;
};

struct CommEnd {
    // A locked instruction waits for the library's last stores to reach the other ranks, so it is avoided where it can
    // be.
    int64_t take_seq() {
        if (concurrent) [[unlikely]]
            return next_seq.fetch_add(1, std::memory_order_relaxed);
        const int64_t seq = next_seq.load(std::memory_order_relaxed);
        next_seq.store(seq + 1, std::memory_order_relaxed);
        return seq;
    }

    std::atomic<int64_t> next_seq = 0;
    bool concurrent = true;  // several threads may call at once
    int32_t size = 1;
    spool::CommEndPtr spooled;  // null when nothing is recorded
    Routes routes;
};

struct Prepared : std::enable_shared_from_this<Prepared> {
    CommEndPtr comm_end;
    // The thread whose plain calls `context` describes. A label or a composite makes a call less than plain.
    uint32_t plain_for = no_id;
    bool at_selected_site = false;
    uint64_t site = 0;                // its call site's identity
    std::array<char, 16> function{};  // of a message or a wait, as a WaitSlot holds it
    MessageLine messages;
    spool::Context context;
    // The context with a composite's last amendment, which a loop usually makes again.
    std::unique_ptr<spool::Context> amended;
    uint64_t amended_identity = 0;
};

struct ThreadLog {
    uint32_t number = 0;
    bool plain = true;  // no label, array or composite applies to the next call
    std::string label;
    std::vector<std::pair<const void*, Tensor>> arrays;
    spool::WaitSlot* wait_slot = nullptr;
    LastWait last_wait;
    TimeSheet time{number};
    CallSites call_sites;

    PreparedPtr composite;
    Call composite_call;
    // For composite.h: the calls that have been prepared, and whether each open one is shown.
    std::unordered_map<uint64_t, PreparedPtr> prepared_composites;
    std::vector<bool> open_composites;
    std::optional<Payload> composite_payload;
};

class ProcessRecorder final : public Host {
public:
    ProcessRecorder() noexcept;

    // The process as a whole, in process_recorder.cpp.
    const Settings& settings() noexcept override { return configuration_.settings; }
    void join(const Membership& membership) noexcept override;
    bool recording() noexcept override {
        const spool::Writer* const spool = writer();
        return spool != nullptr && spool->recording();
    }
    int32_t world_rank() noexcept override { return rank_; }
    // 0 before the spool is open.
    [[nodiscard]] static uint64_t now() noexcept {
        const spool::Writer* const spool = writer();
        return spool != nullptr ? spool->ticks() : 0;
    }
    uint64_t ticks_in(int64_t ns) noexcept override {
        return writer() != nullptr ? static_cast<uint64_t>(static_cast<double>(ns) / writer()->ns_per_tick()) : 0;
    }
    [[nodiscard]] int32_t world_size() const noexcept { return world_size_; }
    void fold_if_unsupervised() noexcept override {
        save_time_spent();
        may_end_ = true;
        fold_at_exit_ = !settings().supervised;
    }
    void warn(std::string_view text) noexcept override;
    void gap(const Gap& gap) noexcept override;
    void note_ending(Ending ending) noexcept override;
    void note_signal(Ending ending) noexcept;
    void note_survival() noexcept override;
    void note_exit(int status) noexcept;
    // As in spool::Writer.
    [[nodiscard]] bool absorb_fault(const void* address) noexcept;
    void report_guard_stop(std::string_view reason) noexcept override;
    Hook* hook_named(std::string_view name) noexcept override;
    void* mpi_symbol(const char* name) noexcept override;
    std::string_view mpi_name() noexcept override;
    CommEndPtr mpi_comm_end(uintptr_t comm) noexcept override;
    bool cuda_loaded() noexcept override;
    Device device_of(const void* address) noexcept override;
    void start_helper_threads(const std::function<void()>& start) override;
    void begin_library_start() noexcept override;
    void end_library_start() noexcept override;
    void announce(Announcement calls) noexcept override;
    const Announcement* announcement_of(const Fingerprint& call, const void* return_address) noexcept override;

    // Its calls, in recorded_calls.cpp.
    Thread& thread() noexcept override;
    ThreadLog& thread_log() { return this_thread.log != nullptr ? *this_thread.log : start_thread_log(); }
    OuterCall& outer_call() noexcept override;
    ScriptSitePtr make_script_site(std::span<const Site> frames) noexcept override;
    Array make_array(Tensor tensor, Device device) noexcept override;
    void annotate_array(const void* address, Tensor tensor);
    const Tensor* annotated_array(const void* address) noexcept override;
    void label_next_call(std::string_view label) noexcept override;
    void step() noexcept override;
    void implied_step() noexcept override;
    void observe(ObservationKind kind, std::vector<std::string> names, std::vector<int64_t> numbers,
                 Caller caller) noexcept override;
    CommEndPtr open_comm_end(const CommEndInfo& info) noexcept override;
    void rename_comm_end(CommEnd& comm_end, std::string_view name) noexcept override;
    PreparedPtr prepare(CommEndPtr comm_end, Fingerprint call, Caller caller) noexcept override;
    Call enter(Prepared& call) noexcept override { return enter_at(call, 0); }
    Call enter_at(Prepared& call, uint64_t ticks) noexcept override;
    void exit(Call call) noexcept override;
    void fail(Call call, const CallError& error) noexcept override;
    void queued(Call call, int64_t time_ns) noexcept override;
    void started(Call call, int64_t time_ns) noexcept override;
    void finished(Call call, int64_t time_ns) noexcept override;
    void begin_composite(Prepared& call) noexcept override;
    void end_composite(const CallError* error, const Fingerprint* amended) noexcept override;
    void refuse(Prepared& call, const CallError& error) noexcept override;
    void record_input(Call call, Payload& payload, const Region& input) noexcept override;
    void record_output(Call call, Payload& payload, const Region& output, const Region& input) noexcept override;
    [[nodiscard]] const spool::CallSitePtr& call_site_of(Caller caller);

    // Its sends and receives, in recorded_messages.cpp.
    PreparedPtr prepare_message(CommEndPtr comm_end, std::string_view function, Fingerprint arguments,
                                Caller caller) noexcept override;
    Call post(Prepared& as, const Envelope& envelope) noexcept override;
    Call post_at(Prepared& as, const Envelope& envelope, Prepared* started_by, uint64_t ticks) noexcept override;
    void end_message(Call message, Prepared& as, const MessageEnd& end) noexcept override;
    void redescribe_message(Call message, Prepared& as, int64_t count) noexcept override;
    void note_cancelling(Call message) noexcept override;
    void note_chance() noexcept override;
    void held_up_by(int32_t rank, bool in_wait) noexcept override;
    uint64_t begin_poll() noexcept override;
    void end_poll(uint64_t since) noexcept override;

    // What its threads are blocked on, in recorded_waits.cpp.
    void begin_wait(const Blocked& wait) noexcept override;
    void begin_wait_at(const Blocked& wait, uint64_t ticks) noexcept override;
    void end_wait() noexcept override;
    void exit_after_wait(Call call) noexcept override;
    void exit_with_wait(Call call) noexcept override;
    void offer_targets(const LateTargets& targets) noexcept override;
    void withdraw_targets(const LateTargets& targets) noexcept override;
    // Shows a wait of a thread's work on a device, until the slot is released. Null if it is not recorded.
    [[nodiscard]] spool::WaitSlot* show_wait(const Blocked& wait, uint32_t thread,
                                             const spool::CallSite* site) noexcept;

    // Its part in a rerun, or in the record for one, in rerun/recorder.cpp.
    AnswerLog* answer_log() noexcept override;
    Feed* feed() noexcept override;
    [[nodiscard]] SpooledAnswers* spooled_answers() const { return answers_; }
    [[nodiscard]] FeedClient* feed_client() const { return feed_; }
    [[nodiscard]] uint32_t strand() { return strand_of(thread_log().number, threads_call_); }

    // Its calls on GPUs, in nccl/queueing.cpp.
    void begin_queueing(Call call) noexcept override;
    void end_queueing(Call call) noexcept override;
    void look_at_devices() noexcept;
    void await_devices() noexcept;  // safe in a signal handler
    void leave_devices() noexcept;

    void give_up(const std::exception& cause) noexcept override;
    // Runs `work`. If that throws, the job goes on unrecorded, and the result is empty.
    template <typename Work>
    auto safely(const Work& work) noexcept -> decltype(work()) {
        const KeptErrno kept;
        try {
            return work();
        } catch (const std::exception& error) {
            give_up(error);
            return decltype(work())();
        }
    }

private:
    [[nodiscard]] static spool::Writer* writer() { return writer_.load(std::memory_order_acquire); }
    void start_recording(const Membership& membership) noexcept;
    [[gnu::cold]] static ThreadLog& start_thread_log();
    void open_spool(const Membership& membership);
    void start_lookout();
    void store_ending(Ending ending) noexcept;
    void warn_of_spool(std::string_view text);
    void run_out_of_memory() noexcept;
    void free_locks_after_fork() noexcept;
    void run_lockstep(std::vector<std::string> arguments);
    void list_offered_targets() noexcept;
    Call enter_as(Prepared& call, int64_t seq, Nesting nesting) noexcept;
    void connect_feed();
    void start_answers(const Membership& membership);
    void note_step(Call call, const Prepared& as, const Envelope* envelope) noexcept;
    [[nodiscard]] bool keeps_data(const Prepared& call, std::string_view label, int64_t seq) const;
    void collect_payloads() noexcept;
    void save_time_spent() noexcept;
    [[nodiscard]] MessageRecorder& messages_of(Series series) { return messages_[static_cast<size_t>(series)]; }
    template <typename Work>
    void with_messages(MessageRecorder& messages, const Work& work) noexcept;
    void show_unprepared(const Blocked& wait, uint64_t ticks) noexcept;

    static inline constinit std::atomic<spool::Writer*> writer_ = nullptr;
    std::atomic<PayloadRecorder*> payloads_ = nullptr;  // with --payload
    std::atomic<SpooledAnswers*> answers_ = nullptr;
    FeedClient* feed_ = nullptr;
    Configuration configuration_;
    bool every_call_is_unusual_ = false;  // with data to keep, and in a rerun
    std::atomic<int32_t> rank_ = unknown_rank;
    std::atomic<bool> threads_call_ = false;
    const std::atomic<bool> always_ = true;
    MessageRecorder messages_[series_count] = {{Series::mpi, threads_call_}, {Series::others, always_}};
    std::atomic<bool> watches_busy_threads_ = false;
    BusyThreads busy_threads_;
    std::string trace_;
    int32_t world_size_ = 1;
    ErrorStream error_stream_;
    std::atomic<bool> out_of_memory_ = false;
    std::atomic<bool> may_end_ = false;  // an exit is no surprise, as after MPI_Finalize
    std::atomic<bool> fold_at_exit_ = false;
    std::atomic<bool> spool_failed_ = false;
    std::atomic<bool> ended_ = false;
    std::atomic<bool> ended_by_signal_ = false;
    enum class Steps : uint8_t { none, implied, marked };
    std::atomic<Steps> steps_ = Steps::none;

    std::recursive_mutex mutex_;
    std::vector<Gap> early_gaps_;
    std::mutex warning_mutex_;
    std::set<std::string, std::less<>> warned_;

    struct Offer {
        const LateTargets* targets;
        spool::WaitSlot* slot;
        uint64_t since_ticks;
    };
    std::mutex offers_mutex_;
    std::vector<Offer> offers_;
};

// Never destroyed: a job may make collective calls from its own exit handlers.
[[nodiscard]] ProcessRecorder& recorder() noexcept;

}  // namespace lockstep::capture
