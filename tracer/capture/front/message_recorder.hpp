#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <optional>
#include <unordered_map>

#include "capture/front/optional_lock.hpp"
#include "capture/front/recorder.hpp"
#include "spool/message_writer.hpp"

namespace lockstep::capture {

// What one comm end has sent and received, as far as anchors need it.
struct Routes {
    struct Route {
        uint64_t weight = 0;
        MessageNumber anchor_due = 0;
    };

    std::unordered_map<int32_t, Route> by_peer[2];  // by Direction
    int64_t open_wildcards = 0;                     // while there are any, the receives' weights are incomplete
    MessageNumber last_receive = -1;
};

class MessageRecorder;

// What the messages of one line share, beside their context.
struct MessageLine {
    MessageRecorder* recorder = nullptr;
    Direction direction = Direction::send;
    bool only_enqueued = false;
    Routes* routes = nullptr;                                       // null for messages that no peer will see
    std::pair<const int32_t, Routes::Route>* last_route = nullptr;  // with its peer
};

// The wait that a thread was in last.
struct LastWait {
    spool::Context* context = nullptr;  // null unless it may be for messages
    uint64_t since_ticks = 0;
    uint64_t until_ticks = 0;
};

// Records one series of a process's messages. Any thread may call it, and it may throw std::bad_alloc.
class MessageRecorder {
public:
    MessageRecorder(Series series, const std::atomic<bool>& concurrent) : series_{series}, concurrent_{concurrent} {}

    // These are as in Recorder. `wait` is null for a message that was not waited for.
    [[nodiscard]] Call post(spool::Writer& writer, spool::Context& context, MessageLine& line, const Envelope& envelope,
                            uint64_t now);
    void end(spool::Writer& writer, Call call, MessageLine& line, const MessageEnd& end, const LastWait* wait);
    void redescribe(spool::Writer& writer, Call call, spool::Context& context, int64_t count);
    void note_cancelling(Call call);
    void note_chance() noexcept { chance_until_.store(next_number_.load(relaxed) + messages_after_chance, relaxed); }

    void free_lock_after_fork() noexcept { mutex_.unlock(); }

private:
    // What a program does with the outcome of a wildcard or a Test, it does soon.
    static constexpr int64_t messages_after_chance = 32;
    static constexpr auto relaxed = std::memory_order_relaxed;

    [[nodiscard, gnu::always_inline]] OptionalLock lock() { return {mutex_, concurrent_.load(relaxed)}; }
    void start(spool::Writer& writer);
    static void find_route(MessageLine& line, int32_t peer);
    void weigh(MessageLine& line, const Envelope& envelope, MessageNumber number, Message* anchored);
    void settle_route(MessageLine& line, const MessageEnd& end, MessageNumber number, Message* message);

    Series series_;
    const std::atomic<bool>& concurrent_;
    LightMutex mutex_;
    std::optional<spool::MessageWriter> messages_;
    std::atomic<MessageNumber> next_number_ = 0;
    std::atomic<MessageNumber> chance_until_ = 0;
};

// A tail may begin anywhere, so all its messages are anchored. Otherwise anchors serve only after a loss, and a few do.
[[gnu::always_inline]] inline void MessageRecorder::weigh(MessageLine& line, const Envelope& envelope,
                                                          MessageNumber number, Message* anchored) {
    if (line.last_route == nullptr || line.last_route->first != envelope.peer) [[unlikely]]
        find_route(line, envelope.peer);
    Routes::Route& route = line.last_route->second;
    if (anchored != nullptr && number >= route.anchor_due) [[likely]] {
        anchored->anchor = route.weight;
        anchored->flags |= Message::anchored;
        if (messages_->keeps_all()) [[unlikely]] {
            const int64_t peers = std::ssize(line.routes->by_peer[static_cast<size_t>(line.direction)]);
            route.anchor_due = number + std::max<int64_t>(512, 32 * peers);
        }
    }
    route.weight += route_weight(envelope.tag);
}

[[gnu::always_inline]] inline Call MessageRecorder::post(spool::Writer& writer, spool::Context& context,
                                                         MessageLine& line, const Envelope& envelope, uint64_t now) {
    const OptionalLock locked = lock();
    if (!writer.define(context)) return {};
    if (!messages_) [[unlikely]]
        start(writer);
    const MessageNumber number = messages_->next_number();
    if ((envelope.wildcards & Message::any_peer) != 0) [[unlikely]]
        note_chance();
    Message& message = messages_->start();
    message = {.flags = static_cast<uint8_t>(envelope.wildcards |
                                             (number < chance_until_.load(relaxed) ? Message::by_chance : 0)),
               .peer = envelope.peer,
               .tag = envelope.tag,
               .count = envelope.count,
               .context = static_cast<int64_t>(context.number),
               .enter_ns = static_cast<int64_t>(now),
               .next_call = writer.calls_entered()};
    const bool is_discarded = line.only_enqueued && envelope.count == 0;
    if (Routes* const routes = line.routes; routes != nullptr && !is_discarded) [[likely]] {
        const bool sends = line.direction == Direction::send;
        if (!sends) routes->last_receive = number;
        if (envelope.wildcards != 0) [[unlikely]] {
            ++routes->open_wildcards;
        } else {
            weigh(line, envelope, number, sends || routes->open_wildcards == 0 ? &message : nullptr);
        }
    }
    messages_->post();
    next_number_.store(number + 1, relaxed);
    return {spool::position_of(series_, number)};
}

[[gnu::always_inline]] inline void MessageRecorder::end(spool::Writer& writer, Call call, MessageLine& line,
                                                        const MessageEnd& end, const LastWait* wait) {
    const OptionalLock locked = lock();
    const MessageNumber number = spool::message_at(call.index);
    Message* const message = messages_->find(number);
    if (end.posted.wildcards != 0 || end.state == MessageState::cancelled) [[unlikely]]
        settle_route(line, end, number, message);
    if (message == nullptr) return;
    // A matched probe has done the waiting for the receive that follows it.
    if (wait != nullptr && message->wait_context == no_context && writer.define(*wait->context)) [[likely]] {
        message->wait_context = static_cast<int64_t>(wait->context->number);
        message->wait_ns = static_cast<int64_t>(wait->since_ticks);
    }
    if (end.state != MessageState::open && end.state != MessageState::released) {
        message->exit_ns = static_cast<int64_t>(wait != nullptr ? wait->until_ticks : writer.ticks());
        message->messages_before_end = messages_->next_number();
        message->calls_before_end = writer.calls_entered();
    }
    message->unfilled_bytes = end.unfilled_bytes;
    if (end.by_chance || messages_->next_number() < chance_until_.load(relaxed)) message->flags |= Message::by_chance;
    messages_->save(number, *message, end.state);
}

}  // namespace lockstep::capture
