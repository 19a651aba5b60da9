#pragma once

#include <exception>

#include "../objects.hpp"
#include "model/process.hpp"

// Tells from PyTorch's exceptions whether it has refused a call's arguments. `when_queueing` says that a back end
// like NCCL's raised the exception in place of queueing the call.
namespace lockstep::python::torch {

[[nodiscard]] CallError torch_error(const std::exception& error, bool when_queueing);
[[nodiscard]] CallError torch_error(PyObject* exception, bool when_queueing);

}  // namespace lockstep::python::torch
