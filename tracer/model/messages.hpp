#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "model/message.hpp"
#include "model/trace.hpp"

// A run's sends and receives. They take no place among its calls.
namespace lockstep {

// All that a process's messages in a loop have in common. A call that only waits has one too, without a communicator.
struct MessageContext {
    CommId comm = no_id;
    uint32_t member = 0;
    std::string function;  // "Isend", "ncclRecv"
    // Its operation is unknown, and it has only the message's own side. The count there is 1 unless it has a tensor.
    Fingerprint arguments;
    SiteId site = no_id;
    StackId stack = no_id;
    uint32_t thread = 0;
    Nesting nesting = Nesting::single;

    [[nodiscard]] Direction direction() const { return arguments.recv ? Direction::receive : Direction::send; }
    // Whether the program has given MPI room to keep the message in.
    [[nodiscard]] bool is_buffered() const { return function.starts_with("Bsend") || function.starts_with("Ibsend"); }
};

struct MessageDetail {
    std::optional<CallError> error;
    std::optional<Payload> payload;
};

// One series of one process, or an excerpt of it, in the order of posting. Its messages name their contexts by index.
struct MessageLog {
    std::vector<MessageContext> contexts;
    std::vector<Message> messages;
    std::unordered_map<uint32_t, MessageDetail> details;
    NumberSet numbers;
    MessageNumber unbroken_from = 0;  // of those that were asked for, none is missing from this one on
    bool is_current = true;           // the process had posted no later one when it was last seen

    // no_id if the message is not in memory.
    [[nodiscard]] uint32_t index_of(MessageNumber number) const {
        return numbers.contains(number) ? static_cast<uint32_t>(numbers.count_below(number)) : no_id;
    }
};

[[nodiscard]] constexpr LogId log_of(ProcessId process, Series series) {
    return process * series_count + static_cast<uint32_t>(series);
}
[[nodiscard]] constexpr ProcessId process_of(LogId log) { return log / series_count; }
[[nodiscard]] constexpr Series series_of(LogId log) { return static_cast<Series>(log % series_count); }

struct MessageRef {
    LogId log = no_id;
    uint32_t index = no_id;

    [[nodiscard]] ProcessId process() const { return process_of(log); }
    explicit operator bool() const { return index != no_id; }
    auto operator<=>(const MessageRef&) const = default;
};

struct Messages {
    std::vector<MessageLog> logs;  // by LogId, for all processes

    [[nodiscard]] const Message& operator[](MessageRef ref) const { return logs[ref.log].messages[ref.index]; }
    [[nodiscard]] const MessageContext& context(MessageRef ref) const {
        return logs[ref.log].contexts[(*this)[ref].context];
    }
    [[nodiscard]] MessageNumber number(MessageRef ref) const { return logs[ref.log].numbers.at(ref.index); }
    // These three give null where there is none.
    [[nodiscard]] const MessageContext* wait_context(MessageRef ref) const;
    [[nodiscard]] const CallError* error(MessageRef ref) const;
    [[nodiscard]] const Payload* payload(MessageRef ref) const;
    // With the count that was passed.
    [[nodiscard]] Buffer buffer(MessageRef ref) const;
    // What was sent or has come; for a receive that does not tell, its room.
    [[nodiscard]] std::optional<int64_t> bytes(MessageRef ref) const;

    // Log by log.
    template <typename Visit>
    void for_each(const Visit& visit) const {
        for (LogId log = 0; log < logs.size(); ++log) {
            for (MessageRef ref{log, 0}; ref.index < logs[log].messages.size(); ++ref.index) visit(ref);
        }
    }
};

// The peer's index in Comm::members; no_id if it is a wildcard still, or no rank of the communicator.
[[nodiscard]] uint32_t peer_member(const Trace& trace, MessageRef ref);
// Its world rank, or unknown_rank.
[[nodiscard]] int32_t peer_rank(const Trace& trace, MessageRef ref);

}  // namespace lockstep
