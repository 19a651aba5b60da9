#include "model/message_builder.hpp"

#include <algorithm>
#include <utility>

#include "model/error.hpp"

namespace lockstep {

MessageBuilder::MessageBuilder(TraceBuilder& builder) : builder_{builder} {
    messages_.logs.resize(builder.trace().processes.size() * series_count);
}

MessageContext MessageBuilder::context(ProcessId process, std::string function, const CallDescription& description) {
    Trace& trace = builder_.trace();
    MessageContext made{.comm = description.comm,
                        .function = std::move(function),
                        .arguments = description.fingerprint,
                        .thread = description.thread,
                        .nesting = description.nesting};
    if (made.comm != no_id) {
        const auto [members, added] = members_.try_emplace(made.comm);
        for (uint32_t member = 0; added && member < trace.comms[made.comm].members.size(); ++member)
            members->second.emplace(trace.comms[made.comm].members[member].process, member);
        const auto own = members->second.find(process);
        if (own == members->second.end()) throw Error{"a call names a communicator that its rank does not belong to"};
        made.member = own->second;
    }
    if (description.site) made.site = builder_.site(*description.site);
    if (description.stack.empty()) return made;
    std::vector<SiteId> frames;
    frames.reserve(description.stack.size());
    for (const Site& frame : description.stack) frames.push_back(builder_.site(frame));
    const auto [stack, added] = stacks_.try_emplace(frames, static_cast<StackId>(trace.stacks.size()));
    if (added) trace.stacks.push_back(std::move(frames));
    made.stack = stack->second;
    return made;
}

int64_t MessageBuilder::add_context(LogId log, MessageContext context) {
    std::vector<MessageContext>& contexts = messages_.logs[log].contexts;
    contexts.push_back(std::move(context));
    return std::ssize(contexts) - 1;
}

MessageRef MessageBuilder::add(LogId log, const Message& message) {
    MessageLog& own = messages_.logs[log];
    own.numbers.add(std::max(own.numbers.end(), own.unbroken_from));
    own.messages.push_back(message);
    return {log, static_cast<uint32_t>(own.messages.size() - 1)};
}

void MessageBuilder::add_loss(LogId log) { messages_.logs[log].unbroken_from = messages_.logs[log].numbers.end() + 1; }

void MessageBuilder::finish() && {
    if (std::ranges::all_of(messages_.logs, [](const MessageLog& each) { return each.messages.empty(); })) return;
    builder_.trace().messages = std::make_shared<const Messages>(std::move(messages_));
}

}  // namespace lockstep
