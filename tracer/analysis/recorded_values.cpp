#include "analysis/recorded_values.hpp"

#include "analysis/matching/judge.hpp"

namespace lockstep {
namespace {

std::optional<RecordedArray> read_array(const ArrayLayout& layout, const Payload& payload, DataRole role,
                                        const DataReader& read_data) {
    const uint64_t key = role == DataRole::input ? payload.input_key : payload.output_key;
    std::optional<std::vector<std::byte>> packed = key != 0 && read_data ? read_data(key) : std::nullopt;
    if (!packed) return std::nullopt;
    return RecordedArray{layout.fitted_to(std::ssize(*packed)), std::move(*packed)};
}

}  // namespace

const Payload* payload_in(const Trace& trace, CallRef call) {
    const CallDetail* const detail = call ? trace.detail(call) : nullptr;
    return detail != nullptr && detail->payload ? &*detail->payload : nullptr;
}

std::vector<CallRef> parts_of(const Trace& trace, CallRef call) {
    std::vector<CallRef> parts;
    const CallContext& whole = trace.context(call);
    while (whole.nesting == Nesting::composite && ++call.index < trace.processes[call.process].calls.size()) {
        if (trace.context(call).thread != whole.thread) continue;
        if (trace.context(call).nesting != Nesting::part) break;
        parts.push_back(call);
    }
    return parts;
}

std::vector<MessageRef> messages_shown_by(const Trace& trace, const Finding& finding) {
    std::vector<MessageRef> shown;
    for (const RankGroup& group : finding.groups) {
        if (!group.message || !trace.messages) continue;
        const LogId log = group.message->log;
        if (const MessageRef ref{log, trace.messages->logs[log].index_of(group.message->number)}) shown.push_back(ref);
    }
    return shown;
}

ArrayLayout array_layout(const Trace& trace, CallRef call, DataRole role) {
    const CallContext& context = trace.context(call);
    const Seat seat = context.comm == no_id ? Seat{} : seat_of(trace.comms[context.comm], context.member);
    return array_layout(trace.fingerprint(call), seat, role);
}

ArrayLayout array_layout(const Trace& trace, MessageRef message) {
    const ArrayLayout room{trace.messages->buffer(message)};
    return room.fitted_to(trace.messages->bytes(message).value_or(room.bytes()));
}

std::optional<RecordedArray> recorded_array(const Trace& trace, CallRef call, DataRole role,
                                            const DataReader& read_data) {
    const Payload* const payload = payload_in(trace, call);
    return payload != nullptr ? read_array(array_layout(trace, call, role), *payload, role, read_data) : std::nullopt;
}

std::optional<RecordedArray> recorded_array(const Trace& trace, MessageRef message, const DataReader& read_data) {
    const Payload* const payload = trace.messages->payload(message);
    if (payload == nullptr) return std::nullopt;
    const bool sends = trace.messages->context(message).direction() == Direction::send;
    return read_array(array_layout(trace, message), *payload, sends ? DataRole::input : DataRole::result, read_data);
}

std::optional<BadElements> noted_non_finite(const Payload& payload, const ArrayLayout& input) {
    const int64_t first = input.position_of_sent(payload.first_non_finite);
    if (payload.non_finite_count == 0 || first < 0 || first >= input.elements()) return std::nullopt;
    // The tracer has counted the datatype's elements.
    const bool counts_alike = input.position_of_sent(input.elements()) == input.elements();
    return BadElements{
        first, counts_alike || payload.non_finite_count == 1 ? std::max<int64_t>(payload.non_finite_count, 0) : 0};
}

BadValues bad_values(int32_t rank, const ArrayLayout& layout, BadElements elements) {
    return {rank, layout.index_of(elements.first), elements.count, layout.elements()};
}

}  // namespace lockstep
