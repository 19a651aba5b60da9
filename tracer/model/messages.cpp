#include "model/messages.hpp"

#include <algorithm>
#include <utility>

namespace lockstep {
namespace {

template <typename Value>
const Value* detail_of(const MessageLog& log, uint32_t index, std::optional<Value> MessageDetail::*field) {
    const auto found = log.details.find(index);
    if (found == log.details.end()) return nullptr;
    const std::optional<Value>& value = found->second.*field;
    return value ? &*value : nullptr;
}

}  // namespace

const MessageContext* Messages::wait_context(MessageRef ref) const {
    const int64_t context = (*this)[ref].wait_context;
    return context == no_context ? nullptr : &logs[ref.log].contexts[context];
}

const CallError* Messages::error(MessageRef ref) const {
    return detail_of(logs[ref.log], ref.index, &MessageDetail::error);
}

const Payload* Messages::payload(MessageRef ref) const {
    return detail_of(logs[ref.log], ref.index, &MessageDetail::payload);
}

Buffer Messages::buffer(MessageRef ref) const {
    const Buffer* const side = context(ref).arguments.primary();
    Buffer buffer = side != nullptr ? *side : Buffer{};
    buffer.count = (*this)[ref].count;
    return buffer;
}

std::optional<int64_t> Messages::bytes(MessageRef ref) const {
    const Message& message = (*this)[ref];
    const Buffer* const side = context(ref).arguments.primary();
    int64_t room = 0;
    if (side == nullptr || !side->type || message.count < 0 ||
        __builtin_mul_overflow(message.count, side->type->signature.bytes, &room))
        return std::nullopt;
    return room - std::max<int64_t>(message.unfilled_bytes, 0);
}

uint32_t peer_member(const Trace& trace, MessageRef ref) {
    const Message& message = (*trace.messages)[ref];
    const MessageContext& context = trace.messages->context(ref);
    if (context.comm == no_id || !message.knows_peer() || message.peer < 0) return no_id;
    const Comm& comm = trace.comms[context.comm];
    const bool in_second_group =
        comm.first_group_size > 0 && std::cmp_greater_equal(context.member, comm.first_group_size);
    const int64_t member = int64_t{message.peer} + (in_second_group ? 0 : comm.first_group_size);
    return member < (in_second_group ? comm.first_group_size : comm.size()) ? static_cast<uint32_t>(member) : no_id;
}

int32_t peer_rank(const Trace& trace, MessageRef ref) {
    const uint32_t member = peer_member(trace, ref);
    return member == no_id ? unknown_rank : trace.comms[trace.messages->context(ref).comm].members[member].world_rank;
}

}  // namespace lockstep
