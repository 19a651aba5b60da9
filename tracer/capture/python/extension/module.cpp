// lockstep._capture: the Recorder for the Python hooks. lockstep/_capture.pyi describes each function.
#include <dlfcn.h>

#include <algorithm>
#include <stdexcept>

#include "bindings.hpp"
#include "descriptions.hpp"
#include "exceptions.hpp"
#include "model/back_ends.hpp"
#include "model/hash.hpp"
#include "objects.hpp"
#include "other_stacks.hpp"
#include "payloads.hpp"
#include "pickles.hpp"
#include "rerun.hpp"
#include "rules/compare.hpp"
#include "script_sites.hpp"
#include "subjects.hpp"
#include "torch/functions.hpp"

namespace lockstep::python {
namespace {

using namespace capture;

Recorder* attached = nullptr;
thread_local bool last_call_reached_mpi = false;
// Pickling may run code that makes collective calls of its own.
thread_local std::vector<PickleSizes> open_object_calls;

bool attach_from(void* library) {
    const auto find = reinterpret_cast<decltype(&lockstep_recorder_v1)>(dlsym(library, "lockstep_recorder_v1"));
    if (find) attached = find();
    return attached != nullptr;
}

uintptr_t mpi_handle_of(PyObject* object) { return PyLong_AsUnsignedLongLongMask(object); }

PyObject* attach_loaded(Arguments) { return PyBool_FromLong(attached || attach_from(RTLD_DEFAULT)); }

// Global scope puts the hooks in front of every MPI or NCCL that is loaded later.
PyObject* load(Arguments arguments) {
    void* const library = dlopen(text_of(arguments[0]).c_str(), RTLD_NOW | RTLD_GLOBAL);
    if (!library) throw std::runtime_error{dlerror()};
    if (!attach_from(library)) throw std::runtime_error{"liblockstep.so comes from another version of Lockstep"};
    return none();
}

PyObject* settings(Arguments) {
    const Settings& given = recorder().settings();
    const bool keeps_all = given.payload == PayloadMode::full && given.messages;
    return Py_BuildValue(
        "{sNsNsNsNsNsd}", "keeps_all", PyBool_FromLong(keeps_all), "fed", PyBool_FromLong(recorder().feed() != nullptr),
        "payload", PyBool_FromLong(given.payload != PayloadMode::none), "stacks", PyBool_FromLong(given.stacks),
        "guard", PyBool_FromLong(given.guard), "hang_after_s", static_cast<double>(given.hang_after_ns) / 1e9);
}

PyObject* join(Arguments arguments) {
    recorder().join({int32_of(arguments[0]), int32_of(arguments[1]), text_of(arguments[2]), true});
    return none();
}

PyObject* recording(Arguments) { return PyBool_FromLong(recorder().recording()); }
PyObject* world_rank(Arguments) { return PyLong_FromLong(recorder().world_rank()); }

PyObject* fold_if_unsupervised(Arguments) {
    recorder().fold_if_unsupervised();
    return none();
}

PyObject* label(Arguments arguments) {
    recorder().label_next_call(text_of(arguments[0]));
    return none();
}

PyObject* step(Arguments) {
    recorder().step();
    return none();
}

PyObject* implied_step(Arguments) {
    recorder().implied_step();
    return none();
}

PyObject* observe(Arguments arguments) {
    const Items given{arguments[1]};
    std::vector<std::string> names(given.size());
    for (Py_ssize_t index = 0; index < given.size(); ++index) names[index] = text_of(given[index]);
    recorder().observe(observation_kind_from(arguments[0]), std::move(names), integers_of(arguments[2]),
                       {script_site_in(arguments[3])});
    return none();
}

PyObject* warn(Arguments arguments) {
    recorder().warn(text_of(arguments[0]));
    return none();
}

PyObject* gap(Arguments arguments) {
    recorder().gap({gap_kind_from(arguments[0]), text_of(arguments[1])});
    return none();
}

PyObject* make_script_site(Arguments arguments) {
    const Items frames{arguments[0]};
    std::vector<Site> sites;
    for (Py_ssize_t depth = 0; depth < frames.size(); ++depth) sites.push_back(site_from(frames[depth]));
    return handle_for(recorder().make_script_site(sites));
}

PyObject* script_site_here(Arguments) { return script_site_of_this_thread(recorder()); }

PyObject* make_array(Arguments arguments) {
    return handle_for(recorder().make_array(tensor_from(arguments[0]), device_from(arguments[0])));
}

PyObject* make_fingerprint(Arguments arguments) { return handle_for(fingerprint_from(arguments[0])); }

PyObject* device_of(Arguments arguments) {
    static PyObject* const host = Py_BuildValue("(si)", memory_name(Memory::host), -1);
    const Device device = recorder().device_of(address_of(arguments[0]));
    if (device.memory != Memory::host) return Py_BuildValue("(si)", memory_name(device.memory), int{device.ordinal});
    Py_XINCREF(host);
    return host;
}

PyObject* open_group(Arguments arguments) {
    const BackEnd& back_end = back_ends[static_cast<size_t>(api_from(arguments[8]))];
    return handle_for(recorder().open_comm_end({.identity = hash_text(text_of(arguments[0])),
                                                .kind = back_end.group_kind,
                                                .name = text_of(arguments[1]),
                                                .member = int32_of(arguments[2]),
                                                .size = int32_of(arguments[3]),
                                                .world_ranks = integers_of<int32_t>(arguments[4]),
                                                .parent = comm_end_in(arguments[5]),
                                                .made_by = {script_site_in(arguments[6])},
                                                .description = text_of(arguments[7])}));
}

PyObject* mpi_comm_end(Arguments arguments) {
    CommEndPtr comm_end = recorder().mpi_comm_end(mpi_handle_of(arguments[0]));
    return comm_end ? handle_for(std::move(comm_end)) : none();
}

PyObject* mpi_comm_end_id(Arguments arguments) {
    return PyLong_FromVoidPtr(recorder().mpi_comm_end(mpi_handle_of(arguments[0])).get());
}

PyObject* prepare(Arguments arguments) {
    PreparedPtr prepared =
        recorder().prepare(comm_end_in(arguments[0]), fingerprint_from(arguments[1]), {script_site_in(arguments[2])});
    return prepared ? handle_for(std::move(prepared)) : none();
}

PyObject* enter(Arguments arguments) {
    const PreparedPtr* const prepared = optional_in<PreparedPtr>(arguments[0]);
    return handle_for(Entered{prepared ? recorder().enter(**prepared) : Call{}});
}

PyObject* leave(Arguments arguments) {
    const Call call = value_in<Entered>(arguments[0]).call;
    truth_of(arguments[1]) ? recorder().exit_after_wait(call) : recorder().exit(call);
    return none();
}

PyObject* fail(Arguments arguments) {
    recorder().fail(value_in<Entered>(arguments[0]).call, error_from(arguments[1]));
    return none();
}

PyObject* refuse(Arguments arguments) {
    const PreparedPtr* const prepared = optional_in<PreparedPtr>(arguments[0]);
    if (prepared) recorder().refuse(**prepared, error_from(arguments[1]));
    return none();
}

PyObject* begin_object_call(Arguments arguments) {
    Prepared& prepared = *value_in<PreparedPtr>(arguments[0]);
    open_object_calls.emplace_back();
    recorder().begin_composite(prepared);
    return none();
}

PyObject* end_object_call(Arguments arguments) {
    if (open_object_calls.empty()) throw std::logic_error{"no object call has begun"};
    const Fingerprint& call = value_in<Fingerprint>(arguments[0]);
    const std::optional<Fingerprint> sized = open_object_calls.back().applied_to(call);
    open_object_calls.pop_back();
    if (arguments[1] == Py_None) {
        recorder().end_composite(nullptr, sized ? &*sized : nullptr);
    } else {
        const CallError error = error_from(arguments[1]);
        recorder().end_composite(&error, call.refusal != Refusal::none ? &call : nullptr);
    }
    return none();
}

template <void (PickleSizes::*note)(int64_t)>
PyObject* note_pickle(Arguments arguments) {
    if (!open_object_calls.empty()) (open_object_calls.back().*note)(integer_of(arguments[0]));
    return none();
}

PyObject* begin_wait(Arguments arguments) {
    const std::string function = text_of(arguments[0]);
    Blocked wait{.function = function, .caller = {script_site_in(arguments[1])}, .incomplete = arguments[2] == Py_None};
    Awaited target;
    if (!wait.incomplete) {
        const Items items{arguments[2]};
        const Entered* const entered = optional_in<Entered>(items[4]);
        target = {wait_kind_from(items[0]), int32_of(items[2]), int32_of(items[3]), comm_end_in(items[1]).get(),
                  entered ? entered->call : Call{}};
        wait.targets = {&target, 1};
    }
    recorder().begin_wait(wait);
    return none();
}

PyObject* end_wait(Arguments) {
    recorder().end_wait();
    return none();
}

PyObject* call_with(PyObject* function, PyObject* positional, PyObject* keywords) {
    if (!PyTuple_Check(positional) || !PyDict_Check(keywords)) return PyErr_Format(PyExc_TypeError, "bad arguments");
    return PyObject_Call(function, positional, PyDict_Size(keywords) > 0 ? keywords : nullptr);
}

PyObject* call_mpi(Arguments arguments) {
    const ScriptSite* const script_site = script_site_in(arguments[0]);
    const Array* const send = optional_in<Array>(arguments[1]);
    const Array* const recv = optional_in<Array>(arguments[2]);
    OuterCall& outer = recorder().outer_call();
    const OuterCall before = outer;
    outer.script_site = script_site;
    outer.send = send;
    outer.recv = recv;
    PyObject* const result = call_with(arguments[3], arguments[4], arguments[5]);
    outer.script_site = before.script_site;
    outer.send = before.send;
    outer.recv = before.recv;
    if (!result) last_call_reached_mpi = outer.mpi_calls != before.mpi_calls;
    return result;
}

PyObject* set_last_script_site(Arguments arguments) {
    // It must outlive the interpreter.
    static ScriptSitePtr& kept = *new ScriptSitePtr;
    kept = value_in<ScriptSitePtr>(arguments[0]);
    Py_AtExit([] { attached->outer_call().script_site = kept.get(); });
    return none();
}

PyObject* reached_mpi(Arguments) { return PyBool_FromLong(last_call_reached_mpi); }

PyObject* call_unseen(Arguments arguments) {
    OuterCall& outer = recorder().outer_call();
    ++outer.suppressed;
    PyObject* const result = call_with(arguments[0], arguments[1], arguments[2]);
    --outer.suppressed;
    return result;
}

PyObject* call_on_group(Arguments arguments) {
    const ScriptSite* const script_site = script_site_in(arguments[0]);
    const CommEndPtr* const comm_end = optional_in<CommEndPtr>(arguments[1]);
    OuterCall& outer = recorder().outer_call();
    const ScriptSite* const script_site_before = std::exchange(outer.script_site, script_site);
    const CommEndPtr* const comm_end_before = std::exchange(outer.comm_end, comm_end);
    PyObject* const result = PyObject_CallObject(arguments[2], arguments[3]);
    outer.script_site = script_site_before;
    outer.comm_end = comm_end_before;
    return result;
}

PyObject* call_hook_then_function(PyObject* pair, PyObject* positional, PyObject* keywords) {
    const Owned ignored{PyObject_Call(PyTuple_GetItem(pair, 0), positional, keywords)};
    return ignored ? PyObject_Call(PyTuple_GetItem(pair, 1), positional, keywords) : nullptr;
}

PyObject* preceded_by(Arguments arguments) {
    static PyMethodDef method{"hooked", as_method(call_hook_then_function), METH_VARARGS | METH_KEYWORDS, nullptr};
    const Owned pair{checked(PyTuple_Pack(2, arguments[0], arguments[1]))};
    return PyCFunction_NewEx(&method, pair.get(), nullptr);
}

PyObject* type_modified(Arguments arguments) {
    if (!PyType_Check(arguments[0])) throw std::invalid_argument{"expected a class"};
    PyType_Modified(reinterpret_cast<PyTypeObject*>(arguments[0]));
    return none();
}

PyObject* first_error(Arguments arguments) {
    const Items descriptions{arguments[0]};
    const std::vector<int32_t> world_ranks = integers_of<int32_t>(arguments[1]);
    std::vector<Fingerprint> calls(world_ranks.size());
    std::vector<Participant> members;
    for (size_t member = 0; member < calls.size(); ++member) {
        calls[member] = fingerprint_from(descriptions[static_cast<Py_ssize_t>(member)]);
        members.push_back({.call = &calls[member], .world_rank = world_ranks[member]});
    }
    const std::vector<Fault> faults = compare_calls({members});
    const auto error = std::ranges::find(faults, Severity::error, &Fault::severity);
    if (error == faults.end()) return none();
    std::string kind{kind_name(error->kind)};
    std::ranges::replace(kind, '_', ' ');
    return python_text(kind + " in " + display_name(calls.front().op) + ". " + error->message);
}

PyObject* report_guard_stop(Arguments arguments) {
    recorder().report_guard_stop(text_of(arguments[0]));
    return none();
}

PyMethodDef methods[] = {
    method<attach_loaded, 0>("attach_loaded"),
    method<load, 1>("load"),
    method<settings, 0>("settings"),
    method<join, 3>("join"),
    method<recording, 0>("recording"),
    method<world_rank, 0>("world_rank"),
    method<fold_if_unsupervised, 0>("fold_if_unsupervised"),
    method<label, 1>("label"),
    method<step, 0>("step"),
    method<implied_step, 0>("implied_step"),
    method<observe, 4>("observe"),
    method<warn, 1>("warn"),
    method<gap, 2>("gap"),
    method<make_script_site, 1>("make_script_site"),
    method<script_site_here, 0>("script_site_here"),
    method<make_array, 1>("make_array"),
    method<make_fingerprint, 1>("make_fingerprint"),
    method<make_subject, 4>("make_subject"),
    method<set_subject, 1>("set_subject"),
    method<set_subject_of_buffer, 3>("set_subject_of_buffer"),
    method<device_of, 1>("device_of"),
    method<open_group, 9>("open_group"),
    method<mpi_comm_end, 1>("mpi_comm_end"),
    method<mpi_comm_end_id, 1>("mpi_comm_end_id"),
    method<prepare, 3>("prepare"),
    method<enter, 1>("enter"),
    method<leave, 2>("leave"),
    method<fail, 2>("fail"),
    method<refuse, 2>("refuse"),
    method<begin_object_call, 1>("begin_object_call"),
    method<end_object_call, 2>("end_object_call"),
    method<note_pickle<&PickleSizes::note_written>, 1>("note_pickle_written"),
    method<note_pickle<&PickleSizes::note_read>, 1>("note_pickle_read"),
    method<record_input, 3>("record_input"),
    method<record_output, 2>("record_output"),
    method<begin_wait, 3>("begin_wait"),
    method<end_wait, 0>("end_wait"),
    method<call_mpi, 6>("call_mpi"),
    method<set_last_script_site, 1>("set_last_script_site"),
    method<reached_mpi, 0>("reached_mpi"),
    method<call_unseen, 3>("call_unseen"),
    method<call_on_group, 4>("call_on_group"),
    method<preceded_by, 2>("preceded_by"),
    method<type_modified, 1>("type_modified"),
    method<first_error, 2>("first_error"),
    method<report_guard_stop, 1>("report_guard_stop"),
    {},
};

PyModuleDef definition{PyModuleDef_HEAD_INIT, "lockstep._capture", nullptr, -1, methods};

}  // namespace

Recorder& recorder() {
    if (!attached) throw std::logic_error{"liblockstep.so is not attached"};
    return *attached;
}

}  // namespace lockstep::python

PyMODINIT_FUNC PyInit__capture() {
    using namespace lockstep::python;
    PyObject* const module = with_rerun_functions(with_exception_functions(PyModule_Create(&definition)));
    return with_functions_for_other_stacks(torch::with_torch_functions(module));
}
