#pragma once

#include <string>
#include <vector>

#include "launch/job.hpp"

namespace lockstep {

// A folder, library or option that joins one of the colon-separated lists in the environment.
struct ListEntry {
    std::string variable;
    std::string entry;
    bool first = true;
};

// What makes a process load the tracer. Throws Error if it is not installed, or lies where no list can name it.
[[nodiscard]] std::vector<ListEntry> tracer_list_entries();

// Those lists, with all that the user already has in them, and what switches on NCCL's profiler plugin.
[[nodiscard]] EnvironmentChanges tracer_environment();

}  // namespace lockstep
