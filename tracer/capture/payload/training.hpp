#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/dtype.hpp"

namespace lockstep::capture {

// Elements that lie end to end, in the same kind of memory as the input that they come with.
struct Values {
    const void* address = nullptr;
    uint64_t bytes = 0;
    Dtype dtype = Dtype::unknown;
};

// A parameter's share of an input.
struct Part {
    std::string name;
    uint64_t end_byte = 0;
    std::vector<int64_t> shape;
    std::vector<int64_t> strides;
};

// What a training framework knows about the input of a call.
struct Training {
    std::vector<Part> parts;         // ascending; none if unknown
    std::vector<Values> parameters;  // for Payload::parameters
    // A gradient scaler is at work. Overflows are then expected, unless the loss itself is not finite.
    bool scaled = false;
    std::optional<Values> loss;
};

}  // namespace lockstep::capture
