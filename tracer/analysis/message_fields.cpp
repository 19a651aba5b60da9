#include "analysis/message_fields.hpp"

#include <algorithm>
#include <cctype>

#include "analysis/call_fields.hpp"
#include "model/text.hpp"

namespace lockstep {

ShownMessage shown_message(const Trace& trace, MessageRef ref) {
    const Messages& messages = *trace.messages;
    const Message& message = messages[ref];
    const MessageContext& context = messages.context(ref);
    ShownMessage shown{ref.process(),     ref.log,          messages.number(ref),
                       message.next_call, message.enter_ns, context.function};
    std::ranges::transform(shown.op, shown.op.begin(), [](unsigned char letter) { return std::tolower(letter); });
    if (message.knows_peer()) shown.peer = peer_rank(trace, ref) != unknown_rank ? peer_rank(trace, ref) : message.peer;
    if (message.knows_tag()) shown.tag = message.tag;
    shown.buffer = messages.buffer(ref);
    shown.site = context.site;
    shown.stack = context.stack;
    return shown;
}

bool names_message(const Finding& finding) {
    return std::ranges::any_of(finding.groups, [](const RankGroup& group) { return group.message.has_value(); });
}

std::string peer_text(const Trace& trace, MessageRef ref) {
    const std::optional<int32_t> peer = shown_message(trace, ref).peer;
    return (trace.messages->context(ref).direction() == Direction::send ? "to " : "from ") +
           (peer ? "rank " + std::to_string(*peer) : "any rank");
}

std::string tag_text(const Trace& trace, MessageRef ref) {
    const Message& message = (*trace.messages)[ref];
    if (!message.knows_tag()) return "any tag";
    const Fingerprint& arguments = trace.messages->context(ref).arguments;
    return message.tag == 0 && (arguments.api == Api::nccl || arguments.only_enqueued)
               ? ""
               : "tag " + std::to_string(message.tag);
}

std::string message_text(const Trace& trace, MessageRef ref) {
    const Buffer buffer = trace.messages->buffer(ref);
    // Few PyTorch programs pass a tag.
    const bool is_default = (*trace.messages)[ref].tag == 0 && trace.messages->context(ref).arguments.api == Api::torch;
    const std::string tag = is_default ? "" : tag_text(trace, ref);
    return (buffer.type ? buffer_text(buffer) : "a message") + " " + peer_text(trace, ref) +
           (tag.empty() ? "" : " with " + tag);
}

std::string function_and_site(const Trace& trace, MessageRef ref) {
    const MessageContext& context = trace.messages->context(ref);
    return context.function + at_path(trace, context.site, context.stack);
}

bool is_synchronous(const MessageContext& context) {
    return context.function.starts_with("Ssend") || context.function.starts_with("Issend");
}

std::string extent_text(const Trace& trace, int64_t calls) {
    if (calls > 0 || !trace.messages) return counted(calls, "call");
    int64_t posted = 0;
    for (const MessageLog& log : trace.messages->logs) posted += log.numbers.end();
    return posted == 1 ? "1 message" : std::to_string(posted) + " sends and receives";
}

std::string_view state_name(MessageState state) {
    constexpr std::string_view names[] = {"open", "queued", "done", "failed", "cancelled", "released"};
    return names[static_cast<size_t>(state)];
}

}  // namespace lockstep
