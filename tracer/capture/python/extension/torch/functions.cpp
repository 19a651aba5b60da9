#include "functions.hpp"

#include <deque>

#include "../descriptions.hpp"
#include "calls.hpp"
#include "errors.hpp"
#include "messages.hpp"
#include "native_kernels.hpp"

namespace lockstep::python::torch {
namespace {

// Reads the tuples of lockstep/hooks/torch_distributed/python_kernels.py, and owns what the views point to.
class OperandReader {
public:
    Operands operands_from(PyObject* operands) {
        if (operands == Py_None) return {.complete = false};
        const Items items{operands};
        Operands given{operand_from(items[0]), operand_from(items[1])};
        if (items[2] != Py_None) given.root = int32_of(items[2]);
        if (items[3] != Py_None) given.reduce_op = int32_of(items[3]);
        if (items[4] != Py_None) given.async_op = truth_of(items[4]);
        return given;
    }

private:
    Operand operand_from(PyObject* operand) {
        const Items items{operand};
        Operand read{.listed = truth_of(items[1]), .split_sizes = integers_of(items[2])};
        const Items tensors{items[0]};
        for (Py_ssize_t index = 0; index < tensors.size(); ++index) read.tensors.push_back(view_from(tensors[index]));
        return read;
    }

    TensorView view_from(PyObject* tensor) {
        const Items items{tensor};
        TensorView view{.shape = lengths_.emplace_back(integers_of(items[0])),
                        .element = value_in<ElementType>(items[2]),
                        .device = static_cast<DeviceType>(integer_of(items[3])),
                        .device_index = static_cast<int16_t>(integer_of(items[4])),
                        .address = address_of(items[5])};
        if (items[1] != Py_None) view.strides = lengths_.emplace_back(integers_of(items[1]));
        return view;
    }

    std::deque<std::vector<int64_t>> lengths_;
};

PyObject* make_operator(Arguments arguments) {
    const Items items{arguments[0]};
    return handle_for(Operator{.op = op_named(text_of(items[0])).value_or(Op::unknown),
                               .has_input = items[1] != Py_None,
                               .has_output = items[2] != Py_None,
                               .coalesced = truth_of(items[3]),
                               .settings = text_of(items[4])});
}

PyObject* make_element_type(Arguments arguments) {
    return handle_for(
        ElementType{dtype_named(text_of(arguments[0])).value_or(Dtype::unknown), integer_of(arguments[1])});
}

PyObject* make_torch_group(Arguments arguments) {
    auto group =
        std::make_shared<Group>(Group{comm_end_in(arguments[0]), int32_of(arguments[1]), int32_of(arguments[2])});
    const Items on_gloo{arguments[3]};
    for (size_t type = 0; type < group->on_gloo.size(); ++type)
        group->on_gloo[type] = truth_of(on_gloo[static_cast<Py_ssize_t>(type)]);
    return handle_for(std::move(group));
}

PyObject* enter_from_python(Arguments arguments) {
    OperandReader reader;
    Fingerprint described;
    std::optional<OpenCall> open = enter_operator(value_in<Operator>(arguments[0]), reader.operands_from(arguments[2]),
                                                  *value_in<GroupPtr>(arguments[1]), arguments[3], &described);
    if (!open) return none();
    const Entered entered{open->pending.call};
    const bool waits = open->pending.waiter == Waiter::at_once;
    return Py_BuildValue("(NNNNK)", handle_for(std::move(*open)), handle_for(entered), PyBool_FromLong(waits),
                         handle_for(described), static_cast<unsigned long long>(described.identity()));
}

PyObject* description_in(Arguments arguments) { return description_of(value_in<Fingerprint>(arguments[0])); }

PyObject* call_at_end(Arguments arguments) {
    Pending& pending = value_in<OpenCall>(arguments[0]).pending;
    pending.on_end = shared(arguments[1]);
    pending.has_output = truth_of(arguments[2]);
    return none();
}

PyObject* leave_from_python(Arguments arguments) {
    auto& open = value_in<OpenCall>(arguments[0]);
    if (arguments[1] == Py_None) {
        leave_operator(open, nullptr);
    } else {
        const CallError error = torch_error(arguments[1], open.only_enqueued);
        leave_operator(open, &error);
    }
    return none();
}

PyObject* watch_work(Arguments arguments) {
    Pending& pending = value_in<OpenCall>(arguments[0]).pending;
    pending.work = [work = shared(arguments[1])] { return retained(work.get()); };
    watch(address_of_work(arguments[1]), std::move(pending));
    return none();
}

PyObject* torch_failure(Arguments arguments) {
    const CallError error = torch_error(arguments[0], false);
    return Py_BuildValue("(sNi)", error.error_class == ErrorClass::argument ? "argument" : "other",
                         python_text(error.text), 0);
}

PyMethodDef methods[] = {
    method<make_operator, 1>("make_operator"),       method<make_element_type, 2>("make_element_type"),
    method<make_torch_group, 4>("make_torch_group"), method<enter_from_python, 4>("enter_operator"),
    method<description_in, 1>("description_in"),     method<call_at_end, 3>("call_at_end"),
    method<leave_from_python, 2>("leave_operator"),  method<watch_work, 2>("watch_work"),
    method<torch_failure, 1>("torch_failure"),       {},
};

}  // namespace

PyObject* with_torch_functions(PyObject* module) {
    Owned owned{module};
    for (PyMethodDef* const table : {methods, completion_methods, message_methods, native_kernel_methods}) {
        if (!owned || PyModule_AddFunctions(module, table) != 0) return nullptr;
    }
    return owned.release();
}

}  // namespace lockstep::python::torch
