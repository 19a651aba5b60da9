#pragma once

#include "objects.hpp"

namespace lockstep::python {

// Adds the functions that hooks/exceptions.py needs. Passes null on, and gives null on failure.
[[nodiscard]] PyObject* with_exception_functions(PyObject* module);

}  // namespace lockstep::python
