#pragma once

// Collectives that are right for tensors of any shape, stride, size and device. See docs/collectives.md.
#include "lockstep/collectives/grid.hpp"
#include "lockstep/collectives/mpi.hpp"
#include "lockstep/collectives/operations.hpp"
