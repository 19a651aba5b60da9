#include "other_stacks.hpp"

#include "bindings.hpp"

namespace lockstep::python {
namespace {

using namespace capture;

template <typename Value>
Value value_or_empty(PyObject* handle) {
    const Value* const value = optional_in<Value>(handle);
    return value ? *value : Value{};
}

template <void (Recorder::*tell)() noexcept>
PyObject* tell_recorder(Arguments) {
    (recorder().*tell)();
    return none();
}

template <void (Recorder::*note)(Call, int64_t) noexcept>
PyObject* note_time(Arguments arguments) {
    (recorder().*note)(value_in<Entered>(arguments[0]).call, integer_of(arguments[1]));
    return none();
}

PyObject* announce(Arguments arguments) {
    recorder().announce({.library = text_of(arguments[0]),
                         .op = op_named(text_of(arguments[1])).value_or(Op::unknown),
                         .count = integer_of(arguments[2]),
                         .dtype = dtype_named(text_of(arguments[3])).value_or(Dtype::unknown),
                         .script_site = value_or_empty<ScriptSitePtr>(arguments[4]),
                         .send = value_or_empty<Array>(arguments[5]),
                         .recv = value_or_empty<Array>(arguments[6])});
    return none();
}

PyMethodDef methods[] = {
    method<tell_recorder<&Recorder::begin_library_start>, 0>("begin_library_start"),
    method<tell_recorder<&Recorder::end_library_start>, 0>("end_library_start"),
    method<note_time<&Recorder::queued>, 2>("queued"),
    method<note_time<&Recorder::finished>, 2>("finished"),
    method<announce, 7>("announce"),
    {},
};

}  // namespace

PyObject* with_functions_for_other_stacks(PyObject* module) {
    Owned owned{module};
    return owned && PyModule_AddFunctions(module, methods) == 0 ? owned.release() : nullptr;
}

}  // namespace lockstep::python
