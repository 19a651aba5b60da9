// The recorder's work for each call. A plain call takes a number, reads the clock and stores 16 bytes, twice.
#include <pthread.h>

#include <algorithm>

#include "capture/front/hooks.hpp"
#include "capture/front/process_recorder.hpp"
#include "capture/front/thread_numbers.hpp"
#include "capture/nccl/group.hpp"
#include "capture/payload/payload_recorder.hpp"
#include "capture/rerun/feed_client.hpp"
#include "model/back_ends.hpp"
#include "model/hash.hpp"

namespace lockstep::capture {
namespace {

static_assert(Call{}.index == spool::no_position);

// Annotations that no call takes up must not pile up.
constexpr size_t most_annotated_arrays = 16;

int64_t next_seq(const Prepared& call) { return call.comm_end ? call.comm_end->next_seq.load() : no_seq; }

[[gnu::always_inline]] inline spool::Position write_entry(spool::Writer& writer, ThreadLog& log, Prepared& call,
                                                          int64_t seq, uint64_t ticks) {
    const uint64_t now = ticks != 0 ? ticks : writer.ticks();
    log.time.arrive(writer, call.site, now);
    return writer.enter(call.context, seq, now);
}

Nesting usual_nesting() { return this_thread.composite_depth > 0 ? Nesting::part : Nesting::single; }

spool::Context& amended_context(Prepared& call, const Fingerprint& amended) {
    const uint64_t identity = amended.identity();
    if (!call.amended || call.amended_identity != identity) {
        call.amended = std::make_unique<spool::Context>(call.context);
        call.amended->fingerprint = amended;
        call.amended->changed();
        call.amended_identity = identity;
    }
    return *call.amended;
}

}  // namespace

Thread& ProcessRecorder::thread() noexcept { return this_thread; }

ThreadLog& ProcessRecorder::start_thread_log() {
    static const pthread_key_t key = [] {
        pthread_key_t created{};
        pthread_key_create(&created, [](void*) {
            recorder().save_time_spent();
            ThreadLog* log = std::exchange(this_thread.log, nullptr);
            if (log->wait_slot != nullptr) log->wait_slot->release();
            delete log;
        });
        return created;
    }();
    this_thread.log = new ThreadLog{.number = number_this_thread()};
    pthread_setspecific(key, this_thread.log);
    if (claim_thread_for_library()) ++this_thread.outer.suppressed;
    return *this_thread.log;
}

OuterCall& ProcessRecorder::outer_call() noexcept { return this_thread.outer; }

ScriptSitePtr ProcessRecorder::make_script_site(std::span<const Site> frames) noexcept {
    return safely([&] {
        std::vector<spool::Frame> unsorted;
        for (const Site& frame : frames) unsorted.emplace_back(spool::Frame{frame}).site.role = FrameRole::inner;
        spool::CallSitePtr call_site = fitting_call_site(std::move(unsorted));
        const uint64_t key = (call_site ? call_site->identity : 0) | uint64_t{1} << 63;
        return std::make_shared<const ScriptSite>(ScriptSite{key, std::move(call_site)});
    });
}

Array ProcessRecorder::make_array(Tensor tensor, Device device) noexcept {
    return safely([&] {
        Array array{std::make_shared<const Tensor>(std::move(tensor)), device};
        array.identity = Fingerprint{.send = Buffer{.tensor = array.tensor, .device = device}}.identity();
        return array;
    });
}

void ProcessRecorder::annotate_array(const void* address, Tensor tensor) {
    ThreadLog& log = thread_log();
    std::erase_if(log.arrays, [&](const auto& array) { return array.first == address; });
    if (log.arrays.size() == most_annotated_arrays) log.arrays.erase(log.arrays.begin());
    log.arrays.emplace_back(address, std::move(tensor));
    log.plain = false;
    this_thread.has_annotated_arrays = true;
}

const Tensor* ProcessRecorder::annotated_array(const void* address) noexcept {
    if (this_thread.log == nullptr) return nullptr;
    for (const auto& [annotated, tensor] : this_thread.log->arrays) {
        if (annotated == address) return &tensor;
    }
    return nullptr;
}

void ProcessRecorder::label_next_call(std::string_view label) noexcept {
    safely([&] {
        thread_log().label = label;
        thread_log().plain = false;
    });
}

void ProcessRecorder::step() noexcept {
    // The first mark usually comes just after the framework has ended that very step.
    if (steps_.exchange(Steps::marked) != Steps::implied && writer() != nullptr) writer()->step();
}

void ProcessRecorder::implied_step() noexcept {
    if (writer() == nullptr || steps_ == Steps::marked) return;
    steps_ = Steps::implied;
    writer()->step();
}

void ProcessRecorder::observe(ObservationKind kind, std::vector<std::string> names, std::vector<int64_t> numbers,
                              Caller caller) noexcept {
    if (writer() == nullptr) return;
    safely([&] {
        writer()->observe({.kind = kind, .names = std::move(names), .numbers = std::move(numbers)},
                          call_site_of(caller).get());
    });
}

const spool::CallSitePtr& ProcessRecorder::call_site_of(Caller caller) {
    const ScriptSite* script_site = caller.script_site != nullptr ? caller.script_site : this_thread.outer.script_site;
    if (script_site != nullptr) return script_site->call_site;
    const void* const depth = caller.depth != nullptr ? caller.depth : __builtin_frame_address(0);
    return thread_log().call_sites.find(caller.return_address, depth).call_site;
}

CommEndPtr ProcessRecorder::open_comm_end(const CommEndInfo& info) noexcept {
    return safely([&] {
        auto comm_end = std::make_shared<CommEnd>();
        comm_end->size = info.size;
        comm_end->concurrent = threads_call_ || outlives_mpi(info.kind);
        if (writer() == nullptr) return comm_end;
        const bool has_parent = info.parent && info.parent->spooled;
        const bool has_maker =
            info.made_by.script_site != nullptr || info.made_by.return_address != nullptr || has_parent;
        comm_end->spooled = writer()->open_comm_end({
            .identity = info.identity,
            .kind = info.kind,
            .name = info.name,
            .member = info.member,
            .size = info.size,
            .first_group_size = info.first_group_size,
            .world_ranks = info.world_ranks,
            .parent = has_parent ? std::optional{info.parent->spooled->identity} : std::nullopt,
            .parent_seq = info.parent_seq,
            .made_by = info.constructor,
            .made_at = has_maker ? call_site_of(info.made_by) : nullptr,
            .matchable = info.matchable,
            .neighbors = info.neighbors,
            .cartesian_dims = info.cartesian_dims,
            .cartesian_periods = info.cartesian_periods,
            .description = info.description,
        });
        return comm_end;
    });
}

void ProcessRecorder::rename_comm_end(CommEnd& comm_end, std::string_view name) noexcept {
    if (comm_end.spooled) writer()->rename_comm_end(*comm_end.spooled, name);
}

PreparedPtr ProcessRecorder::prepare(CommEndPtr comm_end, Fingerprint call, Caller caller) noexcept {
    return safely([&] {
        auto prepared = std::make_shared<Prepared>();
        const spool::CallSitePtr& call_site = call_site_of(caller);
        prepared->context = {comm_end ? comm_end->spooled : nullptr, std::move(call), call_site};
        prepared->comm_end = std::move(comm_end);
        prepared->site = call_site ? call_site->identity : 0;
        prepared->at_selected_site = call_site && configuration_.selector.names_place(*call_site);
        return prepared;
    });
}

Call ProcessRecorder::enter_at(Prepared& call, uint64_t ticks) noexcept {
    // Numbers go on when recording has stopped, since the guard compares them.
    const int64_t seq = call.comm_end ? call.comm_end->take_seq() : no_seq;
    ThreadLog* const log = this_thread.log;
    if (log == nullptr || !log->plain || call.plain_for != log->number) [[unlikely]] {
        return enter_as(call, seq, usual_nesting());
    }
    return {write_entry(*writer(), *log, call, seq, ticks), seq};
}

[[gnu::noinline]] Call ProcessRecorder::enter_as(Prepared& call, int64_t seq, Nesting nesting) noexcept {
    Call entered{.seq = seq};
    safely([&] {
        ThreadLog& log = thread_log();
        std::string label = std::exchange(log.label, {});
        log.arrays.clear();
        log.plain = this_thread.composite_depth == 0;
        this_thread.has_annotated_arrays = false;
        if (writer() == nullptr) return;

        spool::Context& context = call.context;
        if (context.thread != log.number || context.nesting != nesting || context.label != label) {
            context.thread = log.number;
            context.nesting = nesting;
            context.label = std::move(label);
            context.changed();
            call.amended.reset();
        }
        const bool plain = nesting == Nesting::single && context.label.empty() && !every_call_is_unusual_;
        call.plain_for = plain ? log.number : no_id;
        // The parts of a composite go by its site and label.
        entered.keeps_data =
            (nesting == Nesting::part && log.composite_call.keeps_data) || keeps_data(call, context.label, seq);
        entered.index = write_entry(*writer(), log, call, seq, 0);
    });
    if (every_call_is_unusual_) note_step(entered, call, nullptr);
    return entered;
}

bool ProcessRecorder::keeps_data(const Prepared& call, std::string_view label, int64_t seq) const {
    return configuration_.settings.payload == PayloadMode::full &&
           configuration_.selector.selects(call.at_selected_site, label, seq);
}

void ProcessRecorder::exit(Call call) noexcept {
    if (!call) return;
    if (feed_ != nullptr) [[unlikely]]
        feed_->end(call);
    spool::Writer& spool = *writer();
    const uint64_t now = spool.ticks();
    spool.exit(call.index, now);
    if (ThreadLog* const log = this_thread.log) {
        log->time.leave(now);
        log->time.forget_polls();
    }
}

void ProcessRecorder::fail(Call call, const CallError& error) noexcept {
    if (call) writer()->fail(call.index, error);
}

void ProcessRecorder::queued(Call call, int64_t time_ns) noexcept {
    if (call) writer()->advance(call.index, spool::Stage::queued, time_ns);
}

void ProcessRecorder::started(Call call, int64_t time_ns) noexcept {
    if (call) writer()->advance(call.index, spool::Stage::started, time_ns);
}

void ProcessRecorder::finished(Call call, int64_t time_ns) noexcept {
    if (call) writer()->advance(call.index, spool::Stage::finished, time_ns);
}

void ProcessRecorder::begin_composite(Prepared& call) noexcept {
    if (this_thread.composite_depth++ > 0) return;
    const Call entered = enter_as(call, next_seq(call), Nesting::composite);
    if (this_thread.log == nullptr) return;
    this_thread.log->composite = call.shared_from_this();
    this_thread.log->composite_call = entered;
}

void ProcessRecorder::end_composite(const CallError* error, const Fingerprint* amended) noexcept {
    if (this_thread.composite_depth == 0 || --this_thread.composite_depth > 0 || this_thread.log == nullptr) return;
    ThreadLog& log = *this_thread.log;
    const PreparedPtr composite = std::move(log.composite);
    const Call call = std::exchange(log.composite_call, {});
    log.plain = log.label.empty() && log.arrays.empty();
    if (call && amended != nullptr) safely([&] { writer()->amend(call.index, amended_context(*composite, *amended)); });
    if (error != nullptr) fail(call, *error);
    exit(call);
}

void ProcessRecorder::refuse(Prepared& call, const CallError& error) noexcept {
    // Like a composite without parts, it shows the next number and leaves it unused.
    const Call entered = enter_as(call, next_seq(call), Nesting::composite);
    fail(entered, error);
    exit(entered);
}

void ProcessRecorder::record_input(Call call, Payload& payload, const Region& input) noexcept {
    if (call && payloads_ != nullptr) safely([&] { payloads_.load()->record_input(call, payload, input); });
    if (feed_ != nullptr) feed_->compare_input(call, payload, input);
}

void ProcessRecorder::record_output(Call call, Payload& payload, const Region& output, const Region& input) noexcept {
    if (call && payload.vectors_changed) writer()->payload(call.index, payload);
    if (feed_ != nullptr) return feed_->write_result(call, output);
    if (!call || payloads_ == nullptr) return;
    // In an NCCL group, the kernel that writes the output has yet to be queued.
    const bool is_too_early = output.stream && nccl::in_group();
    safely([&] { payloads_.load()->record_output(call, payload, is_too_early ? Region{} : output, input); });
}

void ProcessRecorder::collect_payloads() noexcept {
    if (payloads_ != nullptr && recording()) safely([&] { payloads_.load()->collect(); });
}

void ProcessRecorder::save_time_spent() noexcept {
    if (this_thread.log != nullptr && writer() != nullptr) this_thread.log->time.save(*writer());
}

}  // namespace lockstep::capture
