#pragma once

#include <vector>

#include "store/rows.hpp"

namespace lockstep::store {

// Adds these processes of one trace to another, where they join the worlds and communicators that are there.
// Throws Damage.
void copy_processes(Database& source, std::vector<ProcessRow> processes, Database& target);

}  // namespace lockstep::store
