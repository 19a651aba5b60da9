#pragma once

#include <span>
#include <string>
#include <vector>

#include "store/helpers.hpp"

namespace lockstep::workers {

// A sentence for each world with ranks that are neither in the trace to their end, nor among the tasks.
[[nodiscard]] std::vector<std::string> unseen_ranks(store::Database& database, std::span<const store::FoldTask> tasks);

}  // namespace lockstep::workers
