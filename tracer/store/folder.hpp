#pragma once

#include <string>
#include <vector>

#include "store/database.hpp"
#include "store/fold.hpp"
#include "store/symbols.hpp"

namespace lockstep::store {

// "job.db" for "job.db", "job.db.spool" and "job.db.spool/".
[[nodiscard]] std::string trace_named_by(const std::filesystem::path& path);
[[nodiscard]] bool has_spool(const std::string& trace);
// The files of a spool folder that hold calls. Throws Error if it exists but cannot be read.
[[nodiscard]] std::vector<std::string> spool_files(const std::string& folder);

class Helpers;

using FileLister = std::function<std::vector<std::string>()>;

struct FoldOptions {
    bool job_ended = false;
    bool any_run = false;      // take files of other runs too
    bool newest_only = false;  // leave out all but each process's latest calls
    int lock_wait_ms = 60'000;
    Progress progress;
    Helpers* helpers = nullptr;
};

// Folds spool files into a database, which may be blank. All it needs to go on is in the database, committed with the
// calls, so folds may take turns and may be killed. `finished` only says that every file has been read to its end.
FoldResult fold_files(Database& database, const FileLister& list_files, Symbols& symbols, const FoldOptions& options);

// Folds the spool beside a trace, and finishes the trace if that is due.
FoldResult fold_spool(const std::string& trace, Symbols& symbols, const FoldOptions& options);

}  // namespace lockstep::store
