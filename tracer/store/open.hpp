#pragma once

#include <memory>
#include <string>

#include "store/database.hpp"

namespace lockstep::store {

// Throws Error for a file that is missing, cut short or no database.
void check_trace_file(const std::string& path);

// Opens an existing trace and checks its structure. Throws an Error that tells a missing, foreign, cut, damaged and
// newer file apart.
[[nodiscard]] std::unique_ptr<Database> open_trace_database(const std::string& path);

}  // namespace lockstep::store
