#include "objects.hpp"

namespace lockstep::python {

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
