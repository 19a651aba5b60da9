#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/process.hpp"
#include "store/database.hpp"

namespace lockstep::store {

inline constexpr int trace_version = 1;

struct RunRow {
    std::string run_id;
    std::string command;
    std::string source;
    int64_t start_unix_ns = 0;
    std::vector<Gap> gaps;
    // Counts changes. Rows carry the value at which they last changed, so a reader finds what is new.
    int64_t revision = 0;
};

// Whether the database has nothing in it yet.
[[nodiscard]] bool is_blank(Database& database);
void create_schema(Database& database, const RunRow& run);
// Throws Error unless this is a trace of a known version with our tables.
void check_schema(Database& database);
// Throws Error unless the file's pages are in order. It reads them all.
void check_pages(Database& database);

[[nodiscard]] RunRow read_run(Database& database);
void write_run(Database& database, const RunRow& run);

}  // namespace lockstep::store
