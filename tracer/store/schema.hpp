#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "model/process.hpp"
#include "store/database.hpp"

namespace lockstep::store {

inline constexpr int trace_version = 5;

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
// Throws Error unless these statements made the tables that they name.
void require_tables(Database& database, std::span<const char* const> tables);
// Whether a checked trace is of an older version.
[[nodiscard]] bool is_outdated(Database& database);
// Brings a checked trace to today's version. Call it inside a write transaction. Throws Damage.
void migrate(Database& database);

[[nodiscard]] int64_t file_bytes(Database& database);
// Throws Error unless a small file's pages are in order. Damage in a large one shows when that part is read.
void check_pages(Database& database);

[[nodiscard]] RunRow read_run(Database& database);
void write_run(Database& database, const RunRow& run);

}  // namespace lockstep::store
