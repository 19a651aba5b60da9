#pragma once

#include <cstdint>
#include <span>

#include "analysis/checker/checker.hpp"
#include "store/database.hpp"
#include "store/helpers.hpp"
#include "store/kept_source.hpp"

// The source that a trace keeps. A fold notes each file's checksum, and lines are then copied only from a file that has
// it. So an edited file adds nothing, and neither does one that a foreign trace merely names. All throw Damage.
namespace lockstep::store {

[[nodiscard]] KeptSource read_kept_source(Database& database);

// Notes the user's files that have not changed since the run began, if these are the spools of this user's own job.
void note_source_files(Database& database, std::span<const SpoolHeader> spools);

// Keeps the lines around the verdict's frames, and no others. Leaves the file untouched if it has these already.
void keep_source_lines(Database& database, const Excerpt& verdict);

// With the checksums, so that none come back. Call it inside a transaction. Returns the number of lines.
int64_t remove_kept_source(Database& database);

}  // namespace lockstep::store
