#pragma once

#include "../objects.hpp"

// Kernels in C++ on the dispatcher's BackendSelect key. Going through Python there costs more than all the recording.
namespace lockstep::python::torch {

extern PyMethodDef native_kernel_methods[];

}  // namespace lockstep::python::torch
