#pragma once

#include "../bindings.hpp"

// Records PyTorch's sends and receives, for lockstep/hooks/torch_distributed/messages.py.
namespace lockstep::python::torch {

extern PyMethodDef message_methods[];

}  // namespace lockstep::python::torch
