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
    const Process& process = trace.processes[id];
    if (process.details.empty()) return {};
    const bool came_to_grief = ended_badly(fate_after(process.ending)) || failure_of(process);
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
        } else if (process.calls.finished(call.index) && (abandoned || !came_to_grief)) {
            break;
        }
    }
    return abandoned;
}

CallIndex first_unwinding_call(const Trace& trace, ProcessId id) {
    const Process& process = trace.processes[id];
    const CallRef abandoned = abandoned_call(trace, id);
    CallIndex first = abandoned ? abandoned.index + 1 : no_id;
    if (const Failure* const failure = failure_of(process)) {
        CallIndex call = process.calls.size();
        while (call > first_of_the_last_calls(process) && process.calls.enter_ns(call - 1) >= failure->time_ns) --call;
        first = std::min(first, call);
    }
    return first;
}

}  // namespace lockstep
