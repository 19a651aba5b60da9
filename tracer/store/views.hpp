#pragma once

#include <string>

namespace lockstep::store {

// The SQL that makes the views `calls`, `comms` and `findings`. They use nothing that SQLite 3.40 lacks.
[[nodiscard]] std::string views_sql();

}  // namespace lockstep::store
