#pragma once

#include <functional>
#include <span>

#include "model/finding.hpp"
#include "store/database.hpp"

namespace lockstep::store {

// Leaves the file untouched if it has these findings already.
void save_findings(Database& database, std::span<const Finding> findings,
                   const std::function<int64_t(CommId)>& stored_comm_id);

}  // namespace lockstep::store
