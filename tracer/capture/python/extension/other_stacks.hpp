#pragma once

#include "objects.hpp"

namespace lockstep::python {

// Adds what the hooks of Horovod and JAX need, whose libraries work on threads of their own. Null stays null.
[[nodiscard]] PyObject* with_functions_for_other_stacks(PyObject* module);

}  // namespace lockstep::python
