#include "capture/front/message_recorder.hpp"

namespace lockstep::capture {

void MessageRecorder::start(spool::Writer& writer) { messages_.emplace(writer, series_); }

void MessageRecorder::find_route(MessageLine& line, int32_t peer) {
    line.last_route = &*line.routes->by_peer[static_cast<size_t>(line.direction)].try_emplace(peer).first;
}

// A wildcard gets its weight once it has matched, and a message that is cancelled gives it back.
void MessageRecorder::settle_route(MessageLine& line, const MessageEnd& end, MessageNumber number, Message* message) {
    if (line.routes == nullptr) return;
    Routes& routes = *line.routes;
    if (end.posted.wildcards == 0) {
        find_route(line, end.posted.peer);
        line.last_route->second.weight -= route_weight(end.posted.tag);
    } else if (end.state == MessageState::cancelled) {
        --routes.open_wildcards;
    } else if (end.matched != nullptr) {
        const bool alone = --routes.open_wildcards == 0 && routes.last_receive == number;
        weigh(line, *end.matched, number, alone ? message : nullptr);
        if (message == nullptr) return;
        message->peer = end.matched->peer;
        message->tag = end.matched->tag;
        // They would say that the two mean nothing.
        if (end.state != MessageState::done) message->flags &= ~(Message::any_peer | Message::any_tag);
    }
}

void MessageRecorder::redescribe(spool::Writer& writer, Call call, spool::Context& context, int64_t count) {
    const OptionalLock locked = lock();
    Message* const message = messages_->find(spool::message_at(call.index));
    if (message == nullptr || !writer.define(context)) return;
    message->count = count;
    message->context = static_cast<int64_t>(context.number);
    messages_->save(spool::message_at(call.index), *message, message->state);
}

void MessageRecorder::note_cancelling(Call call) {
    const OptionalLock locked = lock();
    Message* const message = messages_->find(spool::message_at(call.index));
    if (message == nullptr) return;
    message->flags |= Message::cancelling;
    messages_->save(spool::message_at(call.index), *message, message->state);
}

}  // namespace lockstep::capture
