#pragma once

#include "objects.hpp"

namespace lockstep::python {

// Adds the functions for lockstep.hooks.rerun to the module. It takes the reference, and passes a null on.
[[nodiscard]] PyObject* with_rerun_functions(PyObject* module);

}  // namespace lockstep::python
