#pragma once

#include <cstdint>
#include <string_view>

#include "capture/front/python_layout.hpp"

namespace lockstep::capture {

// The line of the two-byte instruction with this index, from a code object's table; 0 if it has none. Any bytes will
// do.
[[nodiscard]] int32_t python_line_at(PythonLayout::Lines format, std::string_view table, int32_t first_line,
                                     int64_t instruction);

}  // namespace lockstep::capture
