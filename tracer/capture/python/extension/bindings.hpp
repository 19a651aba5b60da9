#pragma once

#include <exception>

#include "capture/front/recorder.hpp"
#include "objects.hpp"

// What the files that define the functions of lockstep._capture share.
namespace lockstep::python {

using Arguments = PyObject* const*;

// Throws unless liblockstep.so is attached.
[[nodiscard]] capture::Recorder& recorder();

// A recorded call and its checksums so far.
struct Entered {
    capture::Call call;
    Payload payload;
};

// These take a handle or None.
[[nodiscard]] inline const capture::ScriptSite* script_site_in(PyObject* handle) {
    const auto* const script_site = optional_in<capture::ScriptSitePtr>(handle);
    return script_site ? script_site->get() : nullptr;
}

[[nodiscard]] inline capture::CommEndPtr comm_end_in(PyObject* handle) {
    const auto* const comm_end = optional_in<capture::CommEndPtr>(handle);
    return comm_end ? *comm_end : nullptr;
}

[[nodiscard]] inline int32_t int32_of(PyObject* object) { return static_cast<int32_t>(integer_of(object)); }

[[nodiscard]] inline const void* address_of(PyObject* object) {
    return reinterpret_cast<const void*>(integer_of(object));
}

template <typename Function>
[[nodiscard]] PyCFunction as_method(Function* function) {
    return reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function));
}

// Turns C++ exceptions into Python's.
PyObject* guarded(const auto& function) {
    try {
        return function();
    } catch (const PythonError&) {
        return nullptr;
    } catch (const std::exception& error) {
        PyErr_SetString(PyExc_RuntimeError, error.what());
        return nullptr;
    }
}

template <PyObject* (*function)(Arguments), Py_ssize_t arity>
PyObject* entry(PyObject*, Arguments arguments, Py_ssize_t count) {
    if (count != arity) return PyErr_Format(PyExc_TypeError, "expected %zd arguments, got %zd", arity, count);
    return guarded([&] { return function(arguments); });
}

// A row in a table of methods.
template <PyObject* (*function)(Arguments), Py_ssize_t arity>
[[nodiscard]] PyMethodDef method(const char* name) {
    // METH_FASTCALL, which CPython has had since 3.7 and lists in the stable ABI since 3.10.
    constexpr int fast_call = 0x80;
    return {name, as_method(entry<function, arity>), fast_call, nullptr};
}

}  // namespace lockstep::python
