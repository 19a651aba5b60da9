#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "store/trace_file.hpp"

namespace lockstep::debug {

struct RerunOptions {
    int64_t rank = 0;
    std::optional<int64_t> finding;
    std::string debugger;  // "gdb", "pdb" or "none"; empty for the one that suits the program
    bool keep_going = false;
    std::vector<std::string> program;
    std::function<void(const std::string&)> say;  // as in SessionOptions
};

// Runs the program alone as one rank of the trace, and returns the exit status. Throws Error for bad options.
[[nodiscard]] int rerun(const TraceFile& file, const RerunOptions& options);

}  // namespace lockstep::debug
