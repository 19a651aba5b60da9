#pragma once

#include <functional>

#include "model/messages.hpp"
#include "model/values.hpp"
#include "rules/value_layouts.hpp"

// The arrays that calls and messages carried.
namespace lockstep {

// Usually TraceFile::read_data. Empty if there is no data.
using DataReader = std::function<std::optional<std::vector<std::byte>>(uint64_t key)>;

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

}  // namespace lockstep
