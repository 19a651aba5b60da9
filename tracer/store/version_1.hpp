#pragma once

#include "store/database.hpp"

// What differs in a trace of format version 1, for its migration. Both throw Damage.
namespace lockstep::store {

// Checks the tables that version 2 lacks or has changed, and moves them out of its way.
void set_version_1_aside(Database& database);
// Moves their content into version 2's tables, and removes them.
void convert_version_1(Database& database);

}  // namespace lockstep::store
