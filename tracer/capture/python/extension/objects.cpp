#include "objects.hpp"

namespace lockstep::python {

std::shared_ptr<PyObject> shared(PyObject* object) {
    return {retained(object).release(), [](PyObject* kept) {
                const Gil gil;
                Py_DECREF(kept);
            }};
}

RaisedError::RaisedError() {
    PyObject* parts[3] = {};
    PyErr_Fetch(&parts[0], &parts[1], &parts[2]);
    PyErr_NormalizeException(&parts[0], &parts[1], &parts[2]);
    if (parts[2]) PyException_SetTraceback(parts[1], parts[2]);
    type_.reset(parts[0]);
    exception_.reset(parts[1]);
    traceback_.reset(parts[2]);
}

PyObject* RaisedError::restore() {
    PyErr_Restore(type_.release(), exception_.release(), traceback_.release());
    return nullptr;
}

int64_t integer_of(PyObject* object) {
    const long long value = PyLong_AsLongLong(object);
    if (value == -1 && PyErr_Occurred()) throw PythonError{};
    return value;
}

bool truth_of(PyObject* object) {
    const int truth = PyObject_IsTrue(object);
    if (truth < 0) throw PythonError{};
    return truth != 0;
}

std::string text_of(PyObject* object) {
    Owned bytes{PyUnicode_AsEncodedString(object, "utf-8", "surrogateescape")};
    if (!bytes) {
        PyErr_Clear();
        bytes.reset(checked(PyUnicode_AsEncodedString(object, "utf-8", "backslashreplace")));
    }
    return {PyBytes_AsString(bytes.get()), static_cast<size_t>(PyBytes_Size(bytes.get()))};
}

PyObject* python_text(std::string_view text) {
    return checked(PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "surrogateescape"));
}

}  // namespace lockstep::python
