#pragma once

#include <functional>

#include "model/finding.hpp"
#include "model/messages.hpp"
#include "model/values.hpp"
#include "rules/value_layouts.hpp"

// The arrays that calls and messages carried.
namespace lockstep {

// Usually TraceFile::read_data. Empty if there is no data.
using DataReader = std::function<std::optional<std::vector<std::byte>>(uint64_t key)>;

// Null where there is no call, or it has none.
[[nodiscard]] const Payload* payload_in(const Trace& trace, CallRef call);
// Those of a composite that are in memory. Their buffers have its data.
[[nodiscard]] std::vector<CallRef> parts_of(const Trace& trace, CallRef call);
// Those in a finding's rows.
[[nodiscard]] std::vector<MessageRef> messages_shown_by(const Trace& trace, const Finding& finding);

[[nodiscard]] ArrayLayout array_layout(const Trace& trace, CallRef call, DataRole role);
// Of a receive, what came.
[[nodiscard]] ArrayLayout array_layout(const Trace& trace, MessageRef message);

struct RecordedArray {
    ArrayLayout layout;  // fits the data
    std::vector<std::byte> packed;

    [[nodiscard]] ArrayValues values() const { return {layout, packed}; }
};

// Nothing unless the trace holds the data.
[[nodiscard]] std::optional<RecordedArray> recorded_array(const Trace& trace, CallRef call, DataRole role,
                                                          const DataReader& read_data);
// What was sent, or what came.
[[nodiscard]] std::optional<RecordedArray> recorded_array(const Trace& trace, MessageRef message,
                                                          const DataReader& read_data);

// What find_non_finite gives for a call's input, as the tracer has noted it. It needs no data.
[[nodiscard]] std::optional<BadElements> noted_non_finite(const Payload& payload, const ArrayLayout& input);
[[nodiscard]] BadValues bad_values(int32_t rank, const ArrayLayout& layout, BadElements elements);

}  // namespace lockstep
