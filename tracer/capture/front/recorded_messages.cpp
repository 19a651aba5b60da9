// The recorder's work for each send and receive.
#include "capture/front/process_recorder.hpp"
#include "capture/nccl/messages.hpp"
#include "capture/rerun/feed_client.hpp"

namespace lockstep::capture {

// As `safely`, without the price of errno, which nothing here changes unless it fails.
template <typename Work>
[[gnu::always_inline]] inline void ProcessRecorder::with_messages(MessageRecorder& messages,
                                                                  const Work& work) noexcept {
    try {
        work(messages);
    } catch (const std::exception& error) {
        give_up(error);
    }
}

PreparedPtr ProcessRecorder::prepare_message(CommEndPtr comm_end, std::string_view function, Fingerprint arguments,
                                             Caller caller) noexcept {
    arguments.op = Op::unknown;
    PreparedPtr prepared = prepare(std::move(comm_end), std::move(arguments), caller);
    if (!prepared) return nullptr;
    return safely([&] {
        prepared->context.label = function;
        function.copy(prepared->function.data(), prepared->function.size());
        prepared->context.thread = thread_log().number;
        prepared->context.nesting = this_thread.composite_depth > 0 ? Nesting::part : Nesting::single;
        const Fingerprint& given = prepared->context.fingerprint;
        prepared->messages = {&messages_of(given.api == Api::mpi ? Series::mpi : Series::others),
                              given.recv ? Direction::receive : Direction::send, given.only_enqueued,
                              prepared->comm_end && given.flaw.empty() ? &prepared->comm_end->routes : nullptr};
        return prepared;
    });
}

Call ProcessRecorder::post_at(Prepared& as, const Envelope& envelope, Prepared* started_by, uint64_t ticks) noexcept {
    spool::Writer* const spool = writer();
    Call posted;
    if (spool == nullptr) [[unlikely]] {
        note_step(posted, as, &envelope);
        return posted;
    }
    if (ticks == 0) [[unlikely]]
        ticks = spool->ticks();
    with_messages(*as.messages.recorder, [&](MessageRecorder& messages) {
        // The sums name the site, so the spool must hold it.
        const bool is_started = started_by != nullptr && spool->define(started_by->context);
        thread_log().time.arrive(*spool, (is_started ? *started_by : as).site, ticks);
        posted.index = messages.post(*spool, as.context, as.messages, envelope, ticks).index;
    });
    if (every_call_is_unusual_) [[unlikely]] {
        posted.keeps_data = keeps_data(as, "", no_seq);
        note_step(posted, as, &envelope);
    }
    return posted;
}

Call ProcessRecorder::post(Prepared& as, const Envelope& envelope) noexcept {
    const Call posted = post_at(as, envelope, nullptr, 0);
    // An outer layer's message is followed on the GPU as NCCL's own are.
    if (writer() != nullptr && as.messages.only_enqueued && as.context.fingerprint.api != Api::nccl)
        safely([&] { nccl::hand_over({posted, as.shared_from_this(), envelope}); });
    return posted;
}

void ProcessRecorder::end_message(Call message, Prepared& as, const MessageEnd& end) noexcept {
    if (!message) return;
    if (feed_ != nullptr && !may_yet_end(end.state)) [[unlikely]]
        feed_->end(message);
    with_messages(*as.messages.recorder, [&](MessageRecorder& messages) {
        const LastWait& wait = thread_log().last_wait;
        messages.end(*writer(), message, as.messages, end, end.waited && wait.context != nullptr ? &wait : nullptr);
    });
}

void ProcessRecorder::redescribe_message(Call message, Prepared& as, int64_t count) noexcept {
    if (!message) return;
    with_messages(*as.messages.recorder,
                  [&](MessageRecorder& messages) { messages.redescribe(*writer(), message, as.context, count); });
}

void ProcessRecorder::note_cancelling(Call message) noexcept {
    if (!message) return;
    with_messages(messages_of(spool::series_at(message.index)),
                  [&](MessageRecorder& messages) { messages.note_cancelling(message); });
}

void ProcessRecorder::note_chance() noexcept { messages_of(Series::mpi).note_chance(); }

void ProcessRecorder::held_up_by(int32_t rank, bool in_wait) noexcept {
    ThreadLog* const log = this_thread.log;
    if (log != nullptr)
        log->time.add_blocked(rank, in_wait ? log->last_wait.until_ticks - log->last_wait.since_ticks : 0);
}

uint64_t ProcessRecorder::begin_poll() noexcept { return now(); }

void ProcessRecorder::end_poll(uint64_t since) noexcept {
    note_chance();
    if (since != 0 && this_thread.log != nullptr) this_thread.log->time.add_poll(since, writer()->ticks());
}

}  // namespace lockstep::capture
