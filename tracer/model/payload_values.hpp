#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/process.hpp"

// What a Payload tells of single elements.
namespace lockstep {

// As Payload::non_finite_count, where only the first is known. With 0, that is not known either.
inline constexpr int64_t not_counted = -1;

struct ParameterElement {
    std::string name;
    std::vector<int64_t> index;  // empty if unknown
};
// Where the first NaN is known, Payload::non_finite_part ends in its index within the parameter: "0.weight[3, 7]".
[[nodiscard]] ParameterElement non_finite_parameter(const Payload& payload);

// The key of an input as it was at completion, if it had changed and was kept; else 0. A call whose input is read twice
// has no parameters, so the key is stored in their place.
[[nodiscard]] inline uint64_t changed_input_key(const Payload& payload) {
    return payload.input_changed && payload.parameters.size() == 1 ? payload.parameters.front() : 0;
}
inline void set_changed_input_key(Payload& payload, uint64_t key) {
    if (payload.input_changed) payload.parameters.assign(key != 0 ? 1 : 0, key);
}

}  // namespace lockstep
