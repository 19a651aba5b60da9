#pragma once

#include "store/trace_file.hpp"

namespace lockstep::cli {

// Draws a bar on standard error, if that is a terminal and the work has taken half a second. The bar is wiped when a
// task reports 1, and when the last copy of the result goes.
[[nodiscard]] Progress terminal_progress();

}  // namespace lockstep::cli
