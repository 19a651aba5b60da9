#pragma once

#include "analysis/checks/casebook.hpp"

namespace lockstep {

// For an imported run: its unfinished calls, and its own word that the job failed.
void check_logged_end(const Evidence& evidence, Casebook& book);

}  // namespace lockstep
