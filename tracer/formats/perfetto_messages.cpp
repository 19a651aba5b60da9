#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <unordered_map>

#include "analysis/message_fields.hpp"
#include "analysis/message_times.hpp"
#include "formats/export.hpp"
#include "formats/perfetto_events.hpp"
#include "model/path.hpp"
#include "model/text.hpp"

namespace lockstep::perfetto {
namespace {

// What a context's messages or waits share.
struct SharedText {
    std::string name;
    Members arguments;
};

std::optional<int64_t> peer_of(const Trace& trace, MessageRef ref) {
    const int32_t peer = peer_rank(trace, ref);
    return peer == unknown_rank ? std::nullopt : std::optional<int64_t>{peer};
}

class MessageWriter {
public:
    explicit MessageWriter(Events& events) : events_{events} {}

    void write(const MessageBatch& batch) {
        shared_.clear();
        for (const BlockedWait& wait : batch.waits) write_wait(batch.trace, wait);
        for (const MessageRef ref : batch.messages) write_message(batch, ref);
    }

private:
    const SharedText& shared_text(const Trace& trace, ProcessId process, const MessageContext& context) {
        const auto [entry, added] = shared_.try_emplace(&context);
        SharedText& shared = entry->second;
        if (!added) return shared;
        shared.name = json_string(context.function);
        shared.arguments.number("rank", trace.processes[process].rank);
        if (context.comm != no_id) shared.arguments.text("comm", trace.comms[context.comm].name);
        if (context.site != no_id) shared.arguments.text("site", trace.sites[context.site].description());
        if (context.stack != no_id) shared.arguments.text("path", path_of(trace, context.site, context.stack).text());
        return shared;
    }

    Track track_of(ProcessId process, uint32_t thread) {
        const Track track{.process = process, .thread = thread, .for_messages = true};
        if (named_.emplace(process, thread).second) {
            events_.write('M', track,
                          fmt::format(R"("name":"thread_name","args":{{"name":"thread {}: messages"}})", thread));
        }
        return track;
    }

    void write_wait(const Trace& trace, const BlockedWait& wait) {
        const ProcessId process = wait.message.process();
        const MessageContext& context = *trace.messages->wait_context(wait.message);
        const SharedText& text = shared_text(trace, process, context);
        Members arguments = text.arguments;
        arguments.text("for", message_text(trace, wait.message));
        const int64_t start_ns = events_.aligned(process, wait.from_ns);
        events_.write(
            'X', track_of(process, context.thread),
            fmt::format(R"("cat":"blocked","name":{},"ts":{},"dur":{},"args":{})", text.name, micros(start_ns),
                        micros(events_.aligned(process, wait.to_ns) - start_ns), arguments.object()));
    }

    static Members arguments_of(const MessageBatch& batch, MessageRef ref, Members arguments) {
        const Messages& messages = *batch.trace.messages;
        const Message& message = messages[ref];
        const Buffer buffer = messages.buffer(ref);
        arguments.number("id", message_id(messages, ref));
        arguments.text("direction", messages.context(ref).direction() == Direction::send ? "send" : "receive");
        arguments.number("peer", peer_of(batch.trace, ref));
        if (message.knows_tag()) arguments.number("tag", message.tag);
        if (buffer.type) arguments.text("data", buffer_text(buffer));
        if (buffer.bytes()) arguments.number("bytes", messages.bytes(ref));
        arguments.text("state", state_name(message.state));
        if (is_unmatched(batch.trace, batch.pairs, ref)) arguments.number("unmatched", 1);
        if (const CallError* const error = messages.error(ref)) arguments.text("error", error->text);
        return arguments;
    }

    // A flow's ends hold on to the slices that they lie in, so each message is a slice without a length.
    void write_message(const MessageBatch& batch, MessageRef ref) {
        const Messages& messages = *batch.trace.messages;
        const MessageContext& context = messages.context(ref);
        const bool sends = context.direction() == Direction::send;
        const MessageRef partner = batch.pairs.partner(ref);
        const auto moment_of = [&](MessageRef end) { return events_.aligned(end.process(), moment_ns(messages, end)); };
        // Clocks are only so exact, and a flow that ends before its start is dropped.
        const std::string time =
            micros(partner && !sends ? std::max(moment_of(ref), moment_of(partner) + 1) : moment_of(ref));
        const SharedText& text = shared_text(batch.trace, ref.process(), context);
        const Track track = track_of(ref.process(), context.thread);
        events_.write('X', track,
                      fmt::format(R"("cat":"message","name":{},"ts":{},"dur":0,"args":{})", text.name, time,
                                  arguments_of(batch, ref, text.arguments).object()));
        if (!partner) return;
        events_.write(sends ? 's' : 'f', track,
                      fmt::format(R"("cat":"flow","name":"message","id":"{:#x}","ts":{}{})",
                                  message_id(messages, sends ? ref : partner), time, sends ? "" : R"(,"bp":"e")"));
    }

    Events& events_;
    std::unordered_map<const MessageContext*, SharedText> shared_;  // of this batch
    std::set<std::pair<ProcessId, uint32_t>> named_;
};

}  // namespace

void write_messages(const CheckedRun& run, Events& events) {
    MessageWriter writer{events};
    walk_batches(run, [&](const MessageBatch& batch) {
        writer.write(batch);
        return true;
    });
}

}  // namespace lockstep::perfetto
