#include "exceptions.hpp"

#include <dlfcn.h>

#include <cstring>
#include <utility>

#include "capture/stacks/failures.hpp"
#include "descriptions.hpp"

namespace lockstep::python {
namespace {

// The tracer's own trouble must not take the place of the program's exception.
void tell(PyObject* listener, PyObject* exception) {
    const Owned ignored{PyObject_CallFunctionObjArgs(listener, exception, nullptr)};
    PyErr_Clear();
}

// Python raises this event before it calls sys.excepthook, whatever the program has put there.
int on_audit_event(const char* event, PyObject* arguments, void* listener) {
    constexpr Py_ssize_t position_of_exception = 2;
    if (std::strcmp(event, "sys.excepthook") == 0 && PyTuple_Size(arguments) > position_of_exception)
        tell(static_cast<PyObject*>(listener), PyTuple_GetItem(arguments, position_of_exception));
    return 0;
}

// A hook in Python would slow down every audited function, such as id and open.
PyObject* watch_uncaught(PyObject* /*module*/, PyObject* listener) {
    // Every CPython since 3.8 has it, though the stable ABI does not list it.
    using AddHook = int(decltype(on_audit_event)*, void*);
    auto* const add_hook = reinterpret_cast<AddHook*>(dlsym(RTLD_DEFAULT, "PySys_AddAuditHook"));
    Py_INCREF(listener);
    return add_hook != nullptr && add_hook(on_audit_event, listener) != 0 ? nullptr : none();
}

PyObject* handled_listener = nullptr;
// The thread's state while it holds the GIL. The stable ABI has no such function.
PyThreadState* (*running_thread)() = nullptr;

void on_extension_call() noexcept {
    PyThreadState* const thread = running_thread();
    if (thread != nullptr && thread == PyGILState_GetThisThreadState() && Py_IsInitialized() != 0 &&
        PyErr_Occurred() == nullptr)
        note_handled_exception();
}

PyObject* watch_extensions(PyObject* /*module*/, PyObject* listener) {
    const auto listen = reinterpret_cast<decltype(&lockstep_listen_to_extensions)>(
        dlsym(RTLD_DEFAULT, "lockstep_listen_to_extensions"));
    for (const char* name : {"PyThreadState_GetUnchecked", "_PyThreadState_UncheckedGet"}) {
        if (running_thread == nullptr)
            running_thread = reinterpret_cast<PyThreadState* (*)()>(dlsym(RTLD_DEFAULT, name));
    }
    Py_INCREF(listener);
    handled_listener = listener;
    if (listen != nullptr && running_thread != nullptr) listen(on_extension_call);
    return none();
}

// Unlike a function in Python, this adds no frame to the traceback.
PyObject* call_watched(PyObject* /*module*/, PyObject* arguments) {
    PyObject* listener = nullptr;
    PyObject* function = nullptr;
    if (PyArg_ParseTuple(arguments, "OO", &listener, &function) == 0) return nullptr;
    if (PyObject* const result = PyObject_CallObject(function, nullptr)) return result;
    RaisedError raised;
    tell(listener, raised.exception());
    return raised.restore();
}

PyObject* note(const capture::ScriptException* exception) {
    static auto* const function =
        reinterpret_cast<decltype(&lockstep_note_exception)>(dlsym(RTLD_DEFAULT, "lockstep_note_exception"));
    if (function != nullptr) function(exception);
    return none();
}

PyObject* note_exception(PyObject* /*module*/, PyObject* arguments) try {
    const Items items{arguments};
    const std::string type = text_of(items[0]);
    const std::string text = text_of(items[1]);
    const Items listed{items[2]};
    std::vector<Site> frames;
    for (Py_ssize_t index = 0; index < listed.size(); ++index) frames.push_back(site_from(listed[index]));
    const capture::ScriptException exception{type, text, frames, truth_of(items[3]), truth_of(items[4])};
    return note(&exception);
} catch (const PythonError&) {
    return nullptr;
} catch (const std::bad_alloc&) {
    return PyErr_NoMemory();
}

PyObject* forget_exception(PyObject* /*module*/, PyObject* /*nothing*/) { return note(nullptr); }

PyMethodDef methods[] = {
    {"watch_uncaught", watch_uncaught, METH_O, nullptr},
    {"watch_extensions", watch_extensions, METH_O, nullptr},
    {"call_watched", call_watched, METH_VARARGS, nullptr},
    {"note_exception", note_exception, METH_VARARGS, nullptr},
    {"forget_exception", forget_exception, METH_NOARGS, nullptr},
    {},
};

}  // namespace

// No Python code runs here unless the exception that is being handled has changed.
void note_handled_exception() {
    thread_local const void* last_seen = nullptr;
    PyObject* parts[3] = {};
    PyErr_GetExcInfo(&parts[0], &parts[1], &parts[2]);
    const Owned type{parts[0]}, exception{parts[1]}, traceback{parts[2]};
    const void* const seen = exception.get() == Py_None ? nullptr : exception.get();
    if (std::exchange(last_seen, seen) != seen && handled_listener != nullptr) tell(handled_listener, nullptr);
}

PyObject* with_exception_functions(PyObject* module) {
    Owned owned{module};
    return owned && PyModule_AddFunctions(module, methods) == 0 ? owned.release() : nullptr;
}

}  // namespace lockstep::python
