#pragma once

#include "analysis/checks/casebook.hpp"

namespace lockstep {

// Compares the checksums of the parameters whose gradients a column's calls carry. The calls must belong together.
void check_replicas(const Evidence& evidence, Casebook& book, CommId comm, const ColumnReader& column);

}  // namespace lockstep
