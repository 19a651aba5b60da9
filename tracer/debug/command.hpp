#pragma once

#include <string>
#include <vector>

#include "debug/record.hpp"
#include "debug/target.hpp"
#include "launch/job.hpp"

namespace lockstep::debug {

enum class Debugger : uint8_t { none, gdb, pdb };

// `name` is empty for the one that suits the program. Throws Error if the program cannot be run alone under it.
[[nodiscard]] Debugger debugger_for(const std::vector<std::string>& program, const std::string& name);

// What runs the program alone as the record's rank, fed through the socket in `folder`.
[[nodiscard]] JobOptions job_for(const Record& record, const std::vector<std::string>& program, Debugger debugger,
                                 const Target& target, const std::string& folder);

}  // namespace lockstep::debug
