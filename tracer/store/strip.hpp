#pragma once

#include <cstdint>
#include <string>

namespace lockstep {

// How much was removed.
struct Stripped {
    int64_t buffers = 0;
    int64_t texts = 0;
    int64_t source_lines = 0;
};

// Writes a trace without its recorded data, its source lines and the texts of its exceptions, and if asked without its
// checksums. The output may be the trace itself. Throws Error.
Stripped strip_trace(const std::string& trace, const std::string& output, bool checksums_too);

}  // namespace lockstep
