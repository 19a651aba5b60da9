#pragma once

#include <string>
#include <vector>

#include "store/roster.hpp"
#include "store/schema.hpp"

namespace lockstep::store {

// A spool file without a usable header.
struct UnreadableFile {
    std::string path;
    std::string problem;  // begins with the path
};

// Makes each file a gap: of its process if an earlier fold has met that, and otherwise of the run. The gap goes when a
// whole copy of the file is folded. The caller writes `run` if its revision has changed.
void note_unreadable_files(Database& database, RunRow& run, const Roster& roster,
                           const std::vector<UnreadableFile>& files);

}  // namespace lockstep::store
