#pragma once

#include <cstdint>
#include <string>

#include "spool/reader.hpp"
#include "store/comm_table.hpp"
#include "store/rows.hpp"
#include "store/symbols.hpp"

namespace lockstep::store {

// What a fold's transaction shares among the processes.
struct FoldTables {
    Database& database;
    int64_t& revision;
    CommTable& comms;
    Symbols& symbols;
};

struct ProcessFoldResult {
    bool more = false;             // it stopped early, to keep the transaction short
    bool needs_drop = false;       // history has fallen due, and the trace has no room for more until that is gone
    spool::Position position = 0;  // where the next stretch begins
    spool::Position log_end = 0;
    bool is_gone = false;  // the process, so that its log ends there for good
    bool finished = false;
    bool new_snapshot = false;
    double fraction_done = 1;
    uint64_t activity = 0;
    std::string new_problem;

    [[nodiscard]] bool may_go_on() const { return more && !needs_drop; }
};

// A process of which nothing has been folded yet, without its id and world.
[[nodiscard]] ProcessRow new_process(const spool::Identity& identity, int64_t trace_start_unix_ns);
// Folds the next stretch of a process's spool file.
[[nodiscard]] ProcessFoldResult fold_process(const FoldTables& tables, int64_t process, spool::Reader& reader,
                                             const std::string& path);
// For a process whose spool file is gone before it was read to its end.
[[nodiscard]] Gap spool_lost_gap();

}  // namespace lockstep::store
