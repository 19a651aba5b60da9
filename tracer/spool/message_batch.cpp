#include "spool/message_batch.hpp"

#include <array>
#include <memory>
#include <utility>

#include "spool/codec.hpp"
#include "spool/message_ring.hpp"

namespace lockstep::spool {
namespace {

// The fields that seldom change in a loop. Unsigned, so that differences may wrap.
enum Steady : uint8_t {
    status,
    peer,
    tag,
    count,
    wait_context,
    unfilled,
    messages_until_end,
    calls_until_end,
    steadies
};
using SteadyFields = std::array<uint64_t, steadies>;
using LastByContext = std::array<SteadyFields, 32>;

constexpr uint64_t has_exit = 1 << 3;
constexpr uint64_t has_wait = 1 << 4;
constexpr int flags_shift = 5;
constexpr size_t most_bytes_per_message = 160;

uint64_t less(int64_t one, int64_t other) { return static_cast<uint64_t>(one) - static_cast<uint64_t>(other); }
int64_t plus(int64_t one, uint64_t other) { return static_cast<int64_t>(static_cast<uint64_t>(one) + other); }

SteadyFields steady_fields(const Message& message, MessageNumber number) {
    const bool ended = message.exit_ns != no_time;
    return {static_cast<uint64_t>(message.state) | (ended ? has_exit : 0) |
                (message.wait_ns != no_time ? has_wait : 0) | uint64_t{message.flags} << flags_shift,
            less(message.peer, 0),
            less(message.tag, 0),
            less(message.count, 0),
            less(message.wait_context, 0),
            less(message.unfilled_bytes, 0),
            ended ? less(message.messages_before_end, number) : 0,
            ended ? less(message.calls_before_end, message.next_call) : 0};
}

// As the Encoder does with signed numbers, but without its bookkeeping, which would double a message's cost.
void put(char*& next, uint64_t difference) {
    uint64_t number = difference << 1 ^ (0 - (difference >> 63));
    for (; number >= 0x80; number >>= 7) *next++ = static_cast<char>(number | 0x80);
    *next++ = static_cast<char>(number);
}

uint64_t get(Decoder& decoder) {
    int64_t difference = 0;
    decoder(difference);
    return static_cast<uint64_t>(difference);
}

}  // namespace

std::string encode_batch(Series series, MessageNumber first, std::span<const Message> messages) {
    const auto bytes = std::make_unique_for_overwrite<char[]>((messages.size() + 1) * most_bytes_per_message);
    char* next = bytes.get();
    for (const uint64_t number : {static_cast<uint64_t>(series), less(first, 0), uint64_t{messages.size()}})
        put(next, number);
    LastByContext memory{};
    int64_t context = 0, next_call = 0, enter = 0;
    for (const Message& message : messages) {
        put(next, less(message.context, std::exchange(context, message.context)));
        put(next, less(message.next_call, std::exchange(next_call, message.next_call)));
        put(next, less(message.enter_ns, std::exchange(enter, message.enter_ns)));
        const SteadyFields fields = steady_fields(message, first++);
        SteadyFields& last = memory[static_cast<uint64_t>(context) % memory.size()];
        uint64_t changed = 0;
        for (size_t field = 0; field < steadies; ++field) changed |= uint64_t{fields[field] != last[field]} << field;
        put(next, changed);
        for (size_t field = 0; changed >> field != 0; ++field) {
            if ((changed >> field & 1) != 0) put(next, fields[field] - std::exchange(last[field], fields[field]));
        }
        if (message.exit_ns != no_time) put(next, less(message.exit_ns, enter));
        if (message.wait_ns != no_time) put(next, less(message.wait_ns, enter));
        if (message.has(Message::anchored)) put(next, message.anchor);
    }
    return {bytes.get(), next};
}

MessageBatch decode_batch(std::string_view body) {
    Decoder decoder{body};
    const uint64_t series = get(decoder), first = get(decoder), size = get(decoder);
    if (series >= series_count || first >= uint64_t{1} << 59 || size > MessageRing::most_messages)
        throw Damage{"some messages have impossible numbers"};
    MessageBatch batch{static_cast<Series>(series), static_cast<MessageNumber>(first), std::vector<Message>(size)};
    LastByContext memory{};
    int64_t context = 0, next_call = 0, enter = 0, number = batch.first;
    for (Message& message : batch.messages) {
        message.context = context = plus(context, get(decoder));
        message.next_call = next_call = plus(next_call, get(decoder));
        message.enter_ns = enter = plus(enter, get(decoder));
        SteadyFields& fields = memory[static_cast<uint64_t>(context) % memory.size()];
        const uint64_t changed = get(decoder);
        for (size_t field = 0; field < steadies; ++field) {
            if ((changed >> field & 1) != 0) fields[field] += get(decoder);
        }
        message.state = static_cast<MessageState>(fields[status] % has_exit);
        if (message.state > last_of(MessageState{})) throw Damage{"a message is in an unknown state"};
        message.flags = fields[status] >> flags_shift;
        message.peer = static_cast<int32_t>(fields[peer]);
        message.tag = plus(0, fields[tag]);
        message.count = plus(0, fields[count]);
        message.wait_context = plus(0, fields[wait_context]);
        message.unfilled_bytes = plus(0, fields[unfilled]);
        message.messages_before_end = plus(number++, fields[messages_until_end]);
        message.calls_before_end = plus(next_call, fields[calls_until_end]);
        if ((fields[status] & has_exit) != 0) message.exit_ns = plus(enter, get(decoder));
        if ((fields[status] & has_wait) != 0) message.wait_ns = plus(enter, get(decoder));
        if (message.has(Message::anchored)) message.anchor = get(decoder);
    }
    return batch;
}

}  // namespace lockstep::spool
