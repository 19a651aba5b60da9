#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "store/trace_file.hpp"

namespace lockstep {

struct MergeResult {
    int64_t processes = 0;
    int64_t hosts = 0;
    int64_t calls = 0;
    std::vector<std::string> problems;  // as in FoldResult
};

// Joins what the hosts of one job recorded apart into one trace. An input is a trace, a spool, one of a spool's files,
// or a folder with spools or traces in it; none is changed, unless it is also the output. Inputs with different run
// ids are taken for parts of one job if no rank comes twice. `force` allows that too, and replacing an output that is
// no input. Throws Error.
MergeResult merge_traces(const std::vector<std::string>& inputs, const std::string& output, bool force,
                         const Progress& progress = {});

}  // namespace lockstep
