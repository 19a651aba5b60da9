#include "analysis/unwinding.hpp"

#include <algorithm>

#include "analysis/standing.hpp"
#include "analysis/thresholds.hpp"
#include "model/back_ends.hpp"

namespace lockstep {
namespace {

CallIndex first_of_the_last_calls(const Process& process) {
    return process.calls.size() - std::min(process.calls.size(), threshold::most_calls_while_unwinding);
}

bool came_to_grief(const Process& process) { return ended_badly(fate_after(process.ending)) || failure_of(process); }

CallRef first_call_given_up(const Trace& trace, ProcessId id) {
    const Process& process = trace.processes[id];
    if (process.details.empty()) return {};
    CallRef abandoned;
    for (CallRef call{id, process.calls.size()}; call.index-- > first_of_the_last_calls(process);) {
        const Fingerprint& arguments = trace.fingerprint(call);
        const CallContext& context = trace.context(call);
        if (info(arguments.op).family == Family::closing || context.nesting == Nesting::part) continue;
        const CallDetail* const detail = trace.detail(call);
        if (detail && detail->error) {
            // The host went on from a call that its device gave up, and knew nothing of that.
            const bool gave_up = detail->error->error_class == ErrorClass::other && back_end_of(arguments).times_out &&
                                 !trace.followed(call);
            if (gave_up && context.comm != no_id) abandoned = call;
        } else if (process.calls.finished(call.index) && (abandoned || !came_to_grief(process))) {
            break;
        }
    }
    return abandoned;
}

// Of the messages that the library failed, the one whose wait ended first, unless a later one got through.
MessageRef first_message_given_up(const Trace& trace, ProcessId id) {
    MessageRef first;
    if (!trace.messages) return first;
    const Messages& messages = *trace.messages;
    const LogId log = log_of(id, Series::others);
    int64_t last_success_ns = no_time;
    for (const Message& message : messages.logs[log].messages) {
        if (message.state == MessageState::done) last_success_ns = std::max(last_success_ns, message.exit_ns);
    }
    for (const auto& [index, detail] : messages.logs[log].details) {
        const MessageRef ref{log, index};
        const bool gave_up = detail.error && detail.error->error_class == ErrorClass::other &&
                             messages.wait_context(ref) && messages[ref].exit_ns > last_success_ns &&
                             back_end_of(messages.context(ref).arguments).times_out;
        if (gave_up && (!first || std::pair{messages[ref].exit_ns, ref} < std::pair{messages[first].exit_ns, first}))
            first = ref;
    }
    const Process& process = trace.processes[id];
    const bool went_on = first && !process.calls.empty() && process.calls.finished(process.calls.size() - 1) &&
                         process.calls.enter_ns(process.calls.size() - 1) > messages[first].exit_ns;
    // A program that gives a wait a timeout of its own may well expect it to run out.
    if (first && messages.wait_context(first)->arguments.settings == "timeout")
        return went_on || !came_to_grief(process) ? MessageRef{} : first;
    return went_on && !came_to_grief(process) ? MessageRef{} : first;
}

}  // namespace

const Failure* failure_of(const Process& process) {
    if (!process.snapshot || !process.snapshot->failure) return nullptr;
    const Failure& failure = *process.snapshot->failure;
    // Python turns Ctrl-C into an exception.
    if (failure.what == "KeyboardInterrupt") return nullptr;
    // A program may do all its work inside a handler.
    const CallIndex earliest = first_of_the_last_calls(process);
    if (failure.unwinding && earliest > 0 && process.calls.enter_ns(earliest - 1) >= failure.time_ns) return nullptr;
    const Fate fate = fate_after(process.ending);
    const bool ends_one_thread = failure.cause == Failure::Cause::exception && failure.thread != 0;
    return (ends_one_thread ? fate == Fate::died : fate != Fate::finished) ? &failure : nullptr;
}

bool tells_of_timeout(std::string_view text) {
    return text.find("imed out") != text.npos || text.find("imeout") != text.npos;
}

CallRef abandoned_call(const Trace& trace, ProcessId id) {
    return abandoned_message(trace, id) ? CallRef{} : first_call_given_up(trace, id);
}

MessageRef abandoned_message(const Trace& trace, ProcessId id) {
    const MessageRef message = first_message_given_up(trace, id);
    if (!message) return {};
    const CallRef call = first_call_given_up(trace, id);
    return call && trace.exit_ns(call) < (*trace.messages)[message].exit_ns ? MessageRef{} : message;
}

CallIndex first_unwinding_call(const Trace& trace, ProcessId id) {
    const Process& process = trace.processes[id];
    const CallRef abandoned = abandoned_call(trace, id);
    CallIndex first = abandoned ? abandoned.index + 1 : no_id;
    if (const MessageRef message = abandoned_message(trace, id))
        first = process.first_call_from((*trace.messages)[message].calls_before_end);
    if (const Failure* const failure = failure_of(process)) {
        CallIndex call = process.calls.size();
        while (call > first_of_the_last_calls(process) && process.calls.enter_ns(call - 1) >= failure->time_ns) --call;
        first = std::min(first, call);
    }
    return first;
}

}  // namespace lockstep
