#pragma once

#include "objects.hpp"

namespace lockstep::python {

// Adds the functions that hooks/exceptions.py needs. Passes null on, and gives null on failure.
[[nodiscard]] PyObject* with_exception_functions(PyObject* module);

// Call it before a collective, with the GIL. One that is made in a handler may hang the job before the exception ends
// the process.
void note_handled_exception();

}  // namespace lockstep::python
