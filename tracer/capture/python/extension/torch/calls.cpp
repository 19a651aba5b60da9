#include "calls.hpp"

#include <utility>

#include "../exceptions.hpp"
#include "../script_sites.hpp"
#include "../subjects.hpp"
#include "model/hash.hpp"

namespace lockstep::python::torch {
namespace {

// A program may pass a new shape at every call.
constexpr size_t most_known_calls = 2048;

bool passed_async_op(PyObject* frame) {
    const Owned locals{PyObject_GetAttrString(frame, "f_locals")};
    const Owned given{locals ? PyMapping_GetItemString(locals.get(), "async_op") : nullptr};
    const bool passed = given && PyObject_IsTrue(given.get()) > 0;
    PyErr_Clear();
    return passed;
}

// By the module of the code that called the operator.
Waiter waiter_in(PyObject* frame, const Operands& given) {
    static PyObject* const globals_name = PyUnicode_InternFromString("f_globals");
    static PyObject* const name_key = PyUnicode_InternFromString("__name__");
    static PyObject* const torch_prefix = PyUnicode_InternFromString("torch.");
    // These lie between PyTorch's Python and its C++.
    static PyObject* const hooks_prefix = PyUnicode_InternFromString("lockstep.hooks.");
    if (frame == Py_None) return Waiter::unseen;
    const Owned globals{checked(PyObject_GetAttr(frame, globals_name))};
    PyObject* const name = PyDict_GetItem(globals.get(), name_key);
    if (!name || !PyUnicode_Check(name)) return Waiter::program;
    if (PyUnicode_CompareWithASCIIString(name, "torch.distributed.distributed_c10d") == 0)
        return (given.async_op ? *given.async_op : passed_async_op(frame)) ? Waiter::program : Waiter::at_once;
    if (PyUnicode_CompareWithASCIIString(name, "torch._ops") == 0) return Waiter::wait_tensor;
    const auto starts_with = [&](PyObject* prefix) {
        return PyUnicode_Tailmatch(name, prefix, 0, PY_SSIZE_T_MAX, -1) == 1;
    };
    return starts_with(torch_prefix) || starts_with(hooks_prefix) ? Waiter::unseen : Waiter::program;
}

bool answers_yes(PyObject* module, PyObject* function_name) {
    const Owned answer{PyObject_CallMethodObjArgs(module, function_name, nullptr)};
    if (!answer) PyErr_Clear();
    return answer.get() == Py_True;
}

// A captured call does not run now. NCCL's profiler plugin records its replays, unless it is made of messages.
bool goes_into_graph(const Fingerprint& call) {
    static PyObject* const module_name = PyUnicode_InternFromString("torch.cuda");
    static PyObject* const is_initialized = PyUnicode_InternFromString("is_initialized");
    static PyObject* const is_capturing = PyUnicode_InternFromString("is_current_stream_capturing");
    PyObject* const cuda = PyDict_GetItem(PyImport_GetModuleDict(), module_name);
    // The second question alone would initialise CUDA.
    if (!cuda || !answers_yes(cuda, is_initialized) || !answers_yes(cuda, is_capturing)) return false;
    const Flow flow = info(call.op).flow;
    if (flow == Flow::alltoall || flow == Flow::gather || flow == Flow::scatter)
        recorder().gap({GapKind::untraced,
                        "Replays of PyTorch's all_to_all, gather and scatter in a CUDA graph are not recorded."});
    return true;
}

// Keeping a call that never comes again costs more than preparing it, since its memory goes cold before it is freed.
bool was_seen_lately(uint64_t key) {
    static std::array<uint16_t, 2 * most_known_calls> marks{};
    const auto mark = static_cast<uint16_t>(key >> 48);
    return std::exchange(marks[key % marks.size()], mark) == mark;
}

capture::PreparedPtr prepared_in(Group& group, Fingerprint&& call, KnownSubject subject, PyObject* caller) {
    Owned script_site = script_site_of(caller);
    const capture::ScriptSite* const site = script_site_in(script_site.get());
    const uint64_t key = hash_of(call.identity(), subject.identity, reinterpret_cast<uintptr_t>(site));
    if (const auto known = group.known.find(key); known != group.known.end()) return known->second.prepared;
    call.subject = std::move(subject.subject);
    capture::PreparedPtr prepared = recorder().prepare(group.comm_end, std::move(call), {site});
    if (!was_seen_lately(key)) return prepared;
    if (group.known.size() >= most_known_calls) group.known.clear();
    group.known.try_emplace(key, KnownCall{prepared, std::move(script_site)});
    return prepared;
}

// DDP's buckets are flat.
KnownSubject subject_of(const Operand& input) {
    if (input.tensors.size() != 1 || input.tensors.front().shape.size() != 1) return subject_of_call(nullptr, 0);
    return subject_of_call(input.tensors.front().address, input.tensors.front().shape.front());
}

}  // namespace

std::optional<OpenCall> enter_operator(const Operator& called, const Operands& given, Group& group, PyObject* caller,
                                       Fingerprint* described) {
    // Tracing and shape inference send meta tensors this way, and those reach no back end.
    const DeviceType device = given.device();
    if (device == DeviceType::meta) return std::nullopt;
    KnownSubject subject = subject_of(given.input);
    Fingerprint call = describe(called, given, {group.member, group.size, group.on_gloo[static_cast<size_t>(device)]});
    if (is_discarded(call) || (call.only_enqueued && goes_into_graph(call))) {
        recorder().label_next_call("");
        return std::nullopt;
    }
    OpenCall open{{.comm_end = group.comm_end, .waiter = waiter_in(caller, given)}, call.only_enqueued};
    if (open.pending.waiter == Waiter::program) call.form = Form::nonblocking;
    if (described) *described = call;
    if (!open.only_enqueued && (open.pending.waiter == Waiter::wait_tensor || open.pending.waiter == Waiter::unseen)) {
        for (const TensorView& result : called.results_in(given).tensors)
            open.pending.results.push_back(result.address);
    }
    note_handled_exception();
    const capture::PreparedPtr prepared = prepared_in(group, std::move(call), std::move(subject), caller);
    if (!prepared) return std::nullopt;
    open.pending.call = recorder().enter(*prepared);
    if (open.only_enqueued) recorder().begin_queueing(open.pending.call);
    return open;
}

void leave_operator(const OpenCall& call, const CallError* error) {
    end_call(call.pending, error, call.only_enqueued ? Ending::queued : Ending::completed);
}

}  // namespace lockstep::python::torch
