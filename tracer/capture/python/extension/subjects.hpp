#pragma once

#include <memory>

#include "model/fingerprint.hpp"
#include "objects.hpp"

// What of the model a thread's next calls are for. lockstep/_capture.pyi describes the functions for Python.
namespace lockstep::python {

// With its hash, which takes long for a bucket of many parameters.
struct KnownSubject {
    std::shared_ptr<const Subject> subject;  // null for none
    uint64_t identity = 0;
};

// The subject of the call that this thread is making. It is the thread's, or else that of the call's first input, given
// by its address and its number of elements. It needs no GIL.
[[nodiscard]] KnownSubject subject_of_call(const void* input, int64_t elements);

// From a handle or None.
[[nodiscard]] KnownSubject subject_in(PyObject* handle);

PyObject* make_subject(PyObject* const* arguments);
PyObject* set_subject(PyObject* const* arguments);
PyObject* set_subject_of_buffer(PyObject* const* arguments);

}  // namespace lockstep::python
