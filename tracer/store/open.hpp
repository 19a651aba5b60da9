#pragma once

#include <memory>
#include <string>

#include "store/database.hpp"

namespace lockstep::store {

// Throws Error for a file that is missing, cut short or no database.
void check_trace_file(const std::string& path);

[[nodiscard]] bool can_write(const std::string& trace);

// What opening does with a trace of an older format. One that cannot be written is always copied.
enum class OldFormat : uint8_t { migrate_file, migrate_copy };

// Opens an existing trace and checks its structure. Throws an Error that tells a missing, foreign, cut, damaged and
// newer file apart.
[[nodiscard]] std::unique_ptr<Database> open_trace_database(const std::string& path,
                                                            OldFormat old_format = OldFormat::migrate_file);

}  // namespace lockstep::store
