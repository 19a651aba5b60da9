#include "rerun.hpp"

#include <stdexcept>

#include "bindings.hpp"
#include "capture/rerun/answer_log.hpp"
#include "capture/rerun/feed.hpp"

namespace lockstep::python {
namespace {

using namespace capture;

PyObject* debugger = nullptr;

Feed& feed() {
    Feed* const found = recorder().feed();
    if (!found) throw std::logic_error{"lockstep debug does not run this process"};
    return *found;
}

PyObject* list_of(const Feed::Numbers& numbers) {
    Owned list{checked(PyList_New(0))};
    for (const int64_t number : numbers) {
        if (PyList_Append(list.get(), Owned{checked(PyLong_FromLongLong(number))}.get()) != 0) throw PythonError{};
    }
    return list.release();
}

PyObject* logs_answers(Arguments) { return PyBool_FromLong(recorder().answer_log() != nullptr); }

template <AnswerKind kind>
PyObject* note(Arguments arguments) {
    if (AnswerLog* const log = recorder().answer_log()) log->note(kind, integers_of(arguments[0]));
    return none();
}

PyObject* note_miss(Arguments) {
    if (AnswerLog* const log = recorder().answer_log()) log->note_miss(AnswerKind::torch_outcome);
    return none();
}

PyObject* recorded_launch(Arguments) {
    const auto numbers = feed().answer_if_any(AnswerKind::torch_launch);
    return numbers ? list_of(*numbers) : none();
}

PyObject* recorded_outcome(Arguments arguments) {
    return list_of(feed().answer(AnswerKind::torch_outcome, text_of(arguments[0])));
}

PyObject* recorded_poll(Arguments arguments) {
    const auto found = feed().poll(AnswerKind::torch_outcome, integer_of(arguments[0]), text_of(arguments[1]));
    return PyBool_FromLong(found.has_value());
}

PyObject* recorded_ending(Arguments) {
    const std::optional<CallError> error = feed().error();
    return Py_BuildValue("(NNN)", PyBool_FromLong(feed().returned()), error ? python_text(error->text) : none(),
                         PyBool_FromLong(error && error->error_class == ErrorClass::argument));
}

template <void (Feed::*end)(std::string_view) noexcept>
PyObject* end_rerun(Arguments arguments) {
    (feed().*end)(text_of(arguments[0]));
    return none();
}

// mpi4py has released the GIL, and its MPI_Finalize comes when the interpreter is gone.
void call_debugger() {
    if (Py_IsInitialized() == 0) return;
    const Gil gil;
    if (!Owned{PyObject_CallObject(debugger, nullptr)}) PyErr_WriteUnraisable(debugger);
}

PyObject* stop_with(Arguments arguments) {
    debugger = retained(arguments[0]).release();
    feed().stop_with(call_debugger);
    return none();
}

PyMethodDef methods[] = {
    method<logs_answers, 0>("logs_answers"),
    method<note<AnswerKind::torch_launch>, 1>("note_launch"),
    method<note<AnswerKind::torch_outcome>, 1>("note_outcome"),
    method<note_miss, 0>("note_miss"),
    method<recorded_launch, 0>("recorded_launch"),
    method<recorded_outcome, 1>("recorded_outcome"),
    method<recorded_poll, 2>("recorded_poll"),
    method<recorded_ending, 0>("recorded_ending"),
    method<end_rerun<&Feed::differ>, 1>("differ"),
    method<end_rerun<&Feed::refuse>, 1>("cannot_feed"),
    method<stop_with, 1>("stop_with"),
    {},
};

}  // namespace

PyObject* with_rerun_functions(PyObject* module) {
    Owned owned{module};
    return owned && PyModule_AddFunctions(module, methods) == 0 ? owned.release() : nullptr;
}

}  // namespace lockstep::python
