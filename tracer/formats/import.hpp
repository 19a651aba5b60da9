#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/trace.hpp"
#include "store/trace_file.hpp"

namespace lockstep {

// What was read, for the user. None of it bears on the verdict: what does is in the trace's gaps.
struct ImportSummary {
    int64_t files = 0;
    int64_t lines = 0;               // of text logs, less blank ones
    int64_t skipped_lines = 0;       // those that held nothing of the format
    std::vector<std::string> notes;  // full sentences: files left out, and what the format cannot tell
};

// Reads PyTorch's DETAIL and watchdog logs, Flight Recorder dumps, fr_trace's text or NCCL logs, and detects which they
// are. A path is a file, a folder, or "-" for standard input. Throws Error.
[[nodiscard]] Trace import_logs(const std::vector<std::string>& paths, const Progress& progress = {},
                                ImportSummary* summary = nullptr);

}  // namespace lockstep
