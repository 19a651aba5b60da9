#pragma once

#include <cstdint>
#include <string>

namespace lockstep {

// Writes a trace without its recorded data, and if asked without its checksums. The output may be the trace itself.
// Returns how many buffers were removed. Throws Error.
int64_t strip_trace(const std::string& trace, const std::string& output, bool checksums_too);

}  // namespace lockstep
