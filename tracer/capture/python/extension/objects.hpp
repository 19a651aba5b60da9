#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <typeinfo>
#include <utility>
#include <vector>

// Python objects as C++ values, within the stable ABI.
namespace lockstep::python {

// Thrown once a Python exception is set.
struct PythonError {};

// Passes on the result of a call into Python, or throws if it failed.
inline PyObject* checked(PyObject* result) {
    if (!result) throw PythonError{};
    return result;
}

struct Release {
    void operator()(PyObject* object) const { Py_DECREF(object); }
};
using Owned = std::unique_ptr<PyObject, Release>;

[[nodiscard]] inline Owned retained(PyObject* object) {
    Py_INCREF(object);
    return Owned{object};
}

// Holds the GIL, whether or not the thread had it.
class Gil {
public:
    Gil() = default;
    Gil(const Gil&) = delete;
    Gil& operator=(const Gil&) = delete;
    ~Gil() { PyGILState_Release(before_); }

private:
    PyGILState_STATE before_ = PyGILState_Ensure();
};

// A reference that may be copied and dropped without the GIL.
[[nodiscard]] std::shared_ptr<PyObject> shared(PyObject* object);

// Takes the exception that is set, so that other Python code can run.
class RaisedError {
public:
    RaisedError();
    [[nodiscard]] PyObject* exception() const { return exception_.get(); }
    // Sets it again, and returns null.
    PyObject* restore();

private:
    Owned type_, exception_, traceback_;
};

inline PyObject* none() { Py_RETURN_NONE; }

[[nodiscard]] int64_t integer_of(PyObject* object);
[[nodiscard]] bool truth_of(PyObject* object);
// File names and labels may hold anything, so this never fails on a str.
[[nodiscard]] std::string text_of(PyObject* object);
[[nodiscard]] PyObject* python_text(std::string_view text);

// The items of any sequence.
class Items {
public:
    explicit Items(PyObject* sequence) : tuple_{checked(PySequence_Tuple(sequence))} {}
    [[nodiscard]] Py_ssize_t size() const { return PyTuple_Size(tuple_.get()); }
    [[nodiscard]] PyObject* operator[](Py_ssize_t index) const { return checked(PyTuple_GetItem(tuple_.get(), index)); }

private:
    Owned tuple_;
};

template <typename Integer = int64_t>
[[nodiscard]] std::vector<Integer> integers_of(PyObject* sequence) {
    const Items items{sequence};
    std::vector<Integer> values;
    for (Py_ssize_t index = 0; index < items.size(); ++index) {
        values.push_back(static_cast<Integer>(integer_of(items[index])));
    }
    return values;
}

// An opaque handle that owns a value.
template <typename Value>
[[nodiscard]] PyObject* handle_for(Value value) {
    auto owner = std::make_unique<Value>(std::move(value));
    PyObject* const handle = checked(PyCapsule_New(owner.get(), typeid(Value).name(), [](PyObject* capsule) {
        delete static_cast<Value*>(PyCapsule_GetPointer(capsule, typeid(Value).name()));
    }));
    static_cast<void>(owner.release());
    return handle;
}

template <typename Value>
[[nodiscard]] Value& value_in(PyObject* handle) {
    void* const value = PyCapsule_GetPointer(handle, typeid(Value).name());
    if (!value) throw PythonError{};
    return *static_cast<Value*>(value);
}

// Null for None.
template <typename Value>
[[nodiscard]] Value* optional_in(PyObject* handle) {
    return handle == Py_None ? nullptr : &value_in<Value>(handle);
}

}  // namespace lockstep::python
