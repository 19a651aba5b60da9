#pragma once

#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "analysis/messages/pairing.hpp"

namespace lockstep {

[[nodiscard]] MessageKey key_of(const Trace& trace, MessageRef ref);
// False if the message is not in memory.
[[nodiscard]] MessageRef message_at(const Trace& trace, MessageKey key);

// Adds faults to a list, counting the same fault from the same place only once.
class MessageFaults {
public:
    MessageFaults(const Trace& trace, const MessagePairs& pairs, std::vector<MessageFault>& faults);

    // What is wrong with a message by itself, and for a receive, with it and its partner.
    void examine(MessageRef ref);
    void add(MessageFault::What what, MessageRef only);
    void add(MessageFault::What what, MessageRef send, MessageRef receive);
    // An order of messages and calls that works only through buffering, if there is one and none is listed yet.
    void look_for_buffering();

    // Equal for the messages of one path.
    [[nodiscard]] uint64_t place_of(MessageRef ref);

private:
    [[nodiscard]] std::optional<MessageFault::What> fault_of_pair(MessageRef send, MessageRef receive);
    [[nodiscard]] bool is_unusual(MessageRef ref, bool by_tag);
    void add(MessageFault::What what, const std::vector<MessageRef>& messages, const std::vector<ProcessId>& suspects);

    const Trace& trace_;
    const Messages& messages_;
    const MessagePairs& pairs_;
    std::vector<MessageFault>& faults_;
    std::map<std::pair<SiteId, StackId>, uint64_t> places_;
    // For each place and direction, how often each tag, or each amount, occurs there.
    std::unordered_map<uint64_t, std::unordered_map<uint64_t, int64_t>> habits_[2];
    // The last two ends that were found to fit.
    std::tuple<const MessageContext*, int64_t, const MessageContext*, int64_t> last_fit_;
};

}  // namespace lockstep
