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
    const CallDetail* const detail = call ? trace.detail(call) : nullptr;
    if (detail == nullptr || !detail->payload) return std::nullopt;
    return read_array(array_layout(trace, call, role), *detail->payload, role, read_data);
}

std::optional<RecordedArray> recorded_array(const Trace& trace, MessageRef message, const DataReader& read_data) {
    const Payload* const payload = trace.messages->payload(message);
    if (payload == nullptr) return std::nullopt;
    const bool sends = trace.messages->context(message).direction() == Direction::send;
    return read_array(array_layout(trace, message), *payload, sends ? DataRole::input : DataRole::result, read_data);
}

}  // namespace lockstep
