#pragma once

#include "analysis/checker/checker.hpp"
#include "store/database.hpp"

namespace lockstep::store {

// Fills the view of findings. Leaves the file untouched if it has these already.
void save_findings(Database& database, const Excerpt& verdict);

}  // namespace lockstep::store
