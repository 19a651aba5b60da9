#pragma once

#include "bindings.hpp"

// --payload for the Python hooks. lockstep/_capture.pyi describes the functions.
namespace lockstep::python {

PyObject* record_input(Arguments arguments);
PyObject* record_output(Arguments arguments);

}  // namespace lockstep::python
