#include "capture/front/message_recorder.hpp"

#include <algorithm>

#include "capture/front/process_recorder.hpp"

namespace lockstep::capture {
namespace {

constexpr uint8_t wildcards = Message::any_peer | Message::any_tag;

// Null for a message that no peer will see.
Routes* routes_of(const Prepared& as) {
    return as.comm_end && as.context.fingerprint.flaw.empty() ? &as.comm_end->routes : nullptr;
}

Direction direction_of(const Prepared& as) {
    return as.context.fingerprint.recv ? Direction::receive : Direction::send;
}

}  // namespace

// A tail may begin anywhere, so all its messages are anchored. Otherwise anchors serve only after a loss, and a few do.
inline void MessageRecorder::weigh(Routes& routes, Prepared& as, const Envelope& envelope, MessageNumber number,
                                   Message* anchored) {
    auto& by_peer = routes.by_peer[static_cast<size_t>(direction_of(as))];
    if (as.last_route == nullptr || as.last_route->first != envelope.peer)
        as.last_route = &*by_peer.try_emplace(envelope.peer).first;
    Routes::Route& route = as.last_route->second;
    if (anchored != nullptr && number >= route.anchor_due) {
        anchored->anchor = route.weight;
        anchored->flags |= Message::anchored;
        if (messages_->keeps_all()) route.anchor_due = number + std::max<int64_t>(512, 32 * std::ssize(by_peer));
    }
    route.weight += route_weight(envelope.tag);
}

Call MessageRecorder::post(spool::Writer& writer, Prepared& as, const Envelope& envelope, uint64_t now) {
    const auto locked = lock();
    if (!writer.define(as.context)) return {};
    if (!messages_) [[unlikely]]
        messages_.emplace(writer, series_);
    const MessageNumber number = messages_->next_number();
    if ((envelope.wildcards & Message::any_peer) != 0) note_chance();
    Message& message = messages_->start();
    message = {.flags = static_cast<uint8_t>(envelope.wildcards |
                                             (number < chance_until_.load(relaxed) ? Message::by_chance : 0)),
               .peer = envelope.peer,
               .tag = envelope.tag,
               .count = envelope.count,
               .context = static_cast<int64_t>(as.context.number),
               .enter_ns = static_cast<int64_t>(now),
               .next_call = writer.calls_entered()};
    const bool is_discarded = envelope.count == 0 && as.context.fingerprint.only_enqueued;
    if (Routes* const routes = is_discarded ? nullptr : routes_of(as)) {
        const Direction direction = direction_of(as);
        if (direction == Direction::receive) routes->last_receive = number;
        if (envelope.wildcards != 0) {
            ++routes->open_wildcards;
        } else {
            const bool complete = direction == Direction::send || routes->open_wildcards == 0;
            weigh(*routes, as, envelope, number, complete ? &message : nullptr);
        }
    }
    messages_->post();
    next_number_.store(number + 1, relaxed);
    return {spool::position_of(series_, number)};
}

// A wildcard gets its weight once it has matched, and a message that is cancelled gives it back.
void MessageRecorder::settle_route(Routes& routes, Prepared& as, const MessageEnd& end, MessageNumber number,
                                   Message* message) {
    const bool cancelled = end.state == MessageState::cancelled;
    if (end.posted.wildcards == 0) {
        if (cancelled)
            routes.by_peer[static_cast<size_t>(direction_of(as))][end.posted.peer].weight -=
                route_weight(end.posted.tag);
    } else if (cancelled) {
        --routes.open_wildcards;
    } else if (end.matched != nullptr) {
        const bool alone = --routes.open_wildcards == 0 && routes.last_receive == number;
        weigh(routes, as, *end.matched, number, alone ? message : nullptr);
        if (message == nullptr) return;
        message->peer = end.matched->peer;
        message->tag = end.matched->tag;
        // They would say that the two mean nothing.
        if (end.state != MessageState::done) message->flags &= ~wildcards;
    }
}

void MessageRecorder::end(spool::Writer& writer, Call call, Prepared& as, const MessageEnd& end, const LastWait* wait) {
    const auto locked = lock();
    const MessageNumber number = spool::message_at(call.index);
    Message* const message = messages_->find(number);
    if (end.posted.wildcards != 0 || end.state == MessageState::cancelled) [[unlikely]] {
        if (Routes* const routes = routes_of(as)) settle_route(*routes, as, end, number, message);
    }
    if (message == nullptr) return;
    // A matched probe has done the waiting for the receive that follows it.
    if (wait != nullptr && message->wait_context == no_context && writer.define(wait->call->context)) {
        message->wait_context = static_cast<int64_t>(wait->call->context.number);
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

void MessageRecorder::redescribe(spool::Writer& writer, Call call, Prepared& as, int64_t count) {
    const auto locked = lock();
    Message* const message = messages_->find(spool::message_at(call.index));
    if (message == nullptr || !writer.define(as.context)) return;
    message->count = count;
    message->context = static_cast<int64_t>(as.context.number);
    messages_->save(spool::message_at(call.index), *message, message->state);
}

void MessageRecorder::note_cancelling(Call call) {
    const auto locked = lock();
    Message* const message = messages_->find(spool::message_at(call.index));
    if (message == nullptr) return;
    message->flags |= Message::cancelling;
    messages_->save(spool::message_at(call.index), *message, message->state);
}

}  // namespace lockstep::capture
