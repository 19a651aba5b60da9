#pragma once

#include <cstdint>

#include "analysis/checks/casebook.hpp"

namespace lockstep {

// For a column with an error. Where its calls are for different parts of the model, that is the fault, whatever their
// arguments are. Returns whether so.
bool open_module_fault(const Evidence& evidence, Casebook& book, CommId comm, uint32_t column);

}  // namespace lockstep
