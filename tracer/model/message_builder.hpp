#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <unordered_map>

#include "model/messages.hpp"
#include "model/trace_builder.hpp"

namespace lockstep {

// Adds sends and receives to a trace that is made by value: for importers and tests. Add all processes first.
class MessageBuilder {
public:
    explicit MessageBuilder(TraceBuilder& builder);

    // The fingerprint is as in MessageContext. The process must be a member of the communicator, if there is one.
    [[nodiscard]] MessageContext context(ProcessId process, std::string function, const CallDescription& description);
    // The result is for Message::context and Message::wait_context.
    [[nodiscard]] int64_t add_context(LogId log, MessageContext context);
    MessageRef add(LogId log, const Message& message);
    // Some messages are missing at this place, so only anchors can pair those that follow.
    void add_loss(LogId log);

    [[nodiscard]] MessageLog& log(LogId id) { return messages_.logs[id]; }
    // Gives the messages to the trace, if there are any.
    void finish() &&;

private:
    TraceBuilder& builder_;
    Messages messages_;
    std::map<std::vector<SiteId>, StackId> stacks_;
    std::map<CommId, std::unordered_map<ProcessId, uint32_t>> members_;
};

}  // namespace lockstep
