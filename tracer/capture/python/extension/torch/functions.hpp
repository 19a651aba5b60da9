#pragma once

#include "../objects.hpp"

namespace lockstep::python::torch {

// Adds what the hooks of torch.distributed call. lockstep/_capture.pyi describes each function.
[[nodiscard]] PyObject* with_torch_functions(PyObject* module);

}  // namespace lockstep::python::torch
