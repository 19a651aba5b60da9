#include "model/payload_values.hpp"

#include <cstdlib>

namespace lockstep {

ParameterElement non_finite_parameter(const Payload& payload) {
    const std::string& part = payload.non_finite_part;
    const size_t bracket = payload.non_finite_count != 0 ? part.rfind('[') : std::string::npos;
    ParameterElement element{part.substr(0, bracket)};
    for (size_t mark = bracket; mark != std::string::npos && part[mark + 1] != ']'; mark = part.find(',', mark + 1))
        element.index.push_back(std::strtoll(&part[mark + 1], nullptr, 10));
    return element;
}

}  // namespace lockstep
