#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "store/process_fold.hpp"

namespace lockstep {
class PortionReader;
}

namespace lockstep::store {

// What a spool file's first bytes say. A file that is gone is not read, and has no problem.
struct SpoolHeader {
    std::string path;
    bool is_read = false;
    spool::Identity identity;
    std::string problem;
    bool is_refused = false;    // the file is whole, but too new
    bool is_elsewhere = false;  // in another host's own folder
};

// A process that has more to fold.
struct FoldTask {
    std::string path;
    int64_t process = 0;
    std::optional<spool::Position> end;  // of its log, when this fold first came to it
};

// Other processes, which read some of the spool files for the one that writes the trace. Everything here throws Error.
class Helpers {
public:
    virtual ~Helpers() = default;

    // Of the files that the writer has listed, and of those that only the helpers see.
    [[nodiscard]] virtual std::vector<SpoolHeader> read_headers(std::vector<std::string> own_files) = 0;
    // Lets them start on their share of the tasks, which must outlast the reader.
    virtual void lend(Database& database, std::span<const FoldTask> tasks) = 0;
    // Writes what a helper has made of this task and perhaps of the next ones. Nothing if the task is the writer's.
    // Ask for the tasks in order.
    [[nodiscard]] virtual std::vector<ProcessFoldResult> take(const FoldTables& tables, size_t task) = 0;
    // It leaves to `own` the calls that no helper holds.
    [[nodiscard]] virtual std::unique_ptr<PortionReader> reader(PortionReader& own) = 0;
    // Removes every spool file, and every folder but the writer's. Returns false if more may come to one of those.
    [[nodiscard]] virtual bool remove_spools() = 0;
};

}  // namespace lockstep::store
