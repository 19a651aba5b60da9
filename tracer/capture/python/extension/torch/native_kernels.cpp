#include "native_kernels.hpp"

#include <array>
#include <atomic>
#include <functional>
#include <stdexcept>
#include <utility>

#include "../trouble.hpp"
#include "calls.hpp"
#include "dispatcher.hpp"
#include "errors.hpp"

namespace lockstep::python::torch {
namespace {

constexpr size_t most_kernels = 96;

struct Dispatch {
    const OperatorHandle& handle;
    uint64_t keys;
    Values* stack;
};
using Kernel = std::function<void(const Dispatch&)>;

// Never destroyed, as the interpreter may be gone by then.
struct Native {
    Dispatcher dispatcher;
    Owned group_of;    // from a boxed ProcessGroup to a handle or None
    Owned unbox_work;  // Work.unbox
    std::array<Kernel, most_kernels> kernels;
    size_t kernel_count = 0;
    std::unordered_map<const void*, GroupPtr> groups;  // by c10d::ProcessGroup; null for those that are not recorded
};
Native* native = nullptr;

void redispatch(const Dispatch& call) { native->dispatcher.redispatch(call.handle, call.keys, call.stack); }

// An argument's position, or -1, and how many lists lie around its tensors.
struct Parameter {
    int position = -1;
    int depth = 0;
};

// As Signature in lockstep/hooks/torch_distributed/operations.py.
struct Signature {
    int count = 0;
    int group = 0;
    Parameter input, output;
    int input_splits = -1, output_splits = -1, root = -1, reduce_op = -1, async_op = -1;
    bool returns_work = false;
};

Signature signature_from(PyObject* signature) {
    const Items items{signature};
    const auto at = [&](Py_ssize_t index) { return items[index] == Py_None ? -1 : int32_of(items[index]); };
    return {at(0), at(1), {at(2), at(3)}, {at(4), at(5)}, at(6), at(7), at(8), at(9), at(10), truth_of(items[11])};
}

void collect(const Value& value, int depth, bool dense, std::vector<TensorView>& tensors) {
    if (depth == 0) return tensors.push_back(native->dispatcher.view_of(value, dense));
    for (const Value& item : items_of(value)) collect(item, depth - 1, dense, tensors);
}

Operand operand_in(const Value* arguments, Parameter tensors, int splits, bool dense) {
    Operand operand{.listed = tensors.depth > 0};
    if (tensors.position >= 0) collect(arguments[tensors.position], tensors.depth, dense, operand.tensors);
    if (splits < 0) return operand;
    for (const Value& rows : items_of(arguments[splits])) operand.split_sizes.push_back(rows.integer);
    return operand;
}

Operands operands_in(const Value* arguments, const Signature& at, bool dense) try {
    Operands given{operand_in(arguments, at.input, at.input_splits, dense),
                   operand_in(arguments, at.output, at.output_splits, dense)};
    if (at.root >= 0) given.root = static_cast<int32_t>(arguments[at.root].integer);
    if (at.reduce_op >= 0) given.reduce_op = reduce_op_in(arguments[at.reduce_op]);
    if (at.async_op >= 0) given.async_op = arguments[at.async_op].truth;
    return given;
} catch (const std::runtime_error& error) {
    note_hook_failure("Some of PyTorch's calls are recorded without their arguments", error.what());
    return {.complete = false};
}

Owned call_with_box(PyObject* function, const Value& box) {
    return Owned{checked(PyObject_CallFunctionObjArgs(function, native->dispatcher.to_python(box).get(), nullptr))};
}

GroupPtr group_in(const Value& box) {
    const void* const address = object_in(box);
    if (const auto known = native->groups.find(address); known != native->groups.end()) return known->second;
    const Owned handle = call_with_box(native->group_of.get(), box);
    const GroupPtr* const group = optional_in<GroupPtr>(handle.get());
    return native->groups[address] = group ? *group : nullptr;
}

// Has the MPI and NCCL hooks pass this thread's calls through.
class Suppression {
public:
    Suppression() : outer_{recorder().outer_call()} { ++outer_.suppressed; }
    Suppression(const Suppression&) = delete;
    Suppression& operator=(const Suppression&) = delete;
    ~Suppression() { --outer_.suppressed; }

private:
    capture::OuterCall& outer_;
};

// Returns whether the group's calls are recorded here.
bool enter(const Operator& called, const Signature& at, const Dispatch& call, std::optional<OpenCall>& open) {
    static constexpr const char* loss = "Some of PyTorch's calls are not recorded";
    if (Py_IsInitialized() == 0) return false;
    const Value* const arguments = call.stack->end - at.count;
    const Gil gil;
    try {
        const GroupPtr group = group_in(arguments[at.group]);
        if (!group) return false;
        auto* const frame = reinterpret_cast<PyObject*>(PyEval_GetFrame());
        const Operands given = operands_in(arguments, at, native->dispatcher.is_dense(call.keys));
        open = enter_operator(called, given, *group, frame ? frame : Py_None, nullptr);
        return true;
    } catch (const PythonError&) {
        absorb_error(loss, GapKind::untraced);
    } catch (const std::exception& error) {
        note_hook_failure(loss, error.what(), GapKind::untraced);
    }
    return false;
}

// Calls `failed` before an exception goes on.
void redispatch_watched(const Dispatch& call, bool queueing, const auto& failed) {
    try {
        redispatch(call);
    } catch (const std::exception& error) {
        failed(torch_error(error, queueing));
        throw;
    } catch (...) {
        failed(CallError{.error_class = ErrorClass::other, .text = "an unknown exception"});
        throw;
    }
}

void run_collective(const Operator& called, const Signature& at, const Dispatch& call) {
    std::optional<OpenCall> open;
    if (!enter(called, at, call, open)) return redispatch(call);
    const Suppression suppression;
    if (!open) return redispatch(call);
    redispatch_watched(call, open->only_enqueued, [&](const CallError& error) { leave_operator(*open, &error); });
    if (open->only_enqueued || !at.returns_work) return leave_operator(*open, nullptr);
    const Value& work = call.stack->end[-1];
    open->pending.work = [box = share(work)] { return call_with_box(native->unbox_work.get(), *box); };
    watch(object_in(work), std::move(open->pending));
}

const void* address_of_last_tensor(const Dispatch& call) try {
    return native->dispatcher.view_of(call.stack->end[-1], native->dispatcher.is_dense(call.keys)).address;
} catch (const std::runtime_error&) {
    return nullptr;
}

void run_wait_tensor(const Dispatch& call) {
    const std::optional<Pending> pending = take_work_behind(address_of_last_tensor(call));
    if (!pending) return redispatch(call);
    redispatch_watched(call, false, [&](const CallError& error) { end_call(*pending, &error, Ending::completed); });
    end_call(*pending, nullptr, Ending::completed);
}

// The dispatcher takes plain functions, so each kernel has one of its own.
template <size_t... index>
constexpr std::array<BoxedKernel*, sizeof...(index)> entry_points(std::index_sequence<index...> /*indices*/) {
    return {[](void* /*functor*/, const OperatorHandle& handle, uint64_t keys, Values* stack) {
        native->kernels[index]({handle, keys, stack});
    }...};
}

// The first two arguments are the library and the operator's name.
PyObject* add_kernel(Arguments arguments, Kernel kernel) {
    static constexpr auto functions = entry_points(std::make_index_sequence<most_kernels>{});
    if (!native || native->kernel_count == most_kernels) throw std::logic_error{"there is no room for a kernel"};
    const size_t index = native->kernel_count++;
    native->kernels[index] = std::move(kernel);
    native->dispatcher.add_kernel(arguments[0], text_of(arguments[1]).c_str(), functions[index]);
    return none();
}

PyObject* use_native_kernels(Arguments arguments) {
    native = new Native{{arguments[0], arguments[1]}, retained(arguments[2]), retained(arguments[3])};
    address_of_work = object_in;
    return none();
}

PyObject* add_collective_kernel(Arguments arguments) {
    return add_kernel(arguments,
                      std::bind_front(run_collective, value_in<Operator>(arguments[2]), signature_from(arguments[3])));
}

PyObject* add_wait_tensor_kernel(Arguments arguments) { return add_kernel(arguments, run_wait_tensor); }

PyObject* add_gap_kernel(Arguments arguments) {
    const auto noted = std::make_shared<std::atomic<bool>>();
    return add_kernel(arguments, [noted, gap = Gap{GapKind::untraced, text_of(arguments[2])}](const Dispatch& call) {
        if (!noted->exchange(true)) recorder().gap(gap);
        redispatch(call);
    });
}

PyObject* forget_group_addresses(Arguments) {
    if (native) std::exchange(native->groups, {});
    return none();
}

}  // namespace

PyMethodDef native_kernel_methods[] = {
    method<use_native_kernels, 4>("use_native_kernels"),
    method<add_collective_kernel, 4>("add_collective_kernel"),
    method<add_wait_tensor_kernel, 2>("add_wait_tensor_kernel"),
    method<add_gap_kernel, 3>("add_gap_kernel"),
    method<forget_group_addresses, 0>("forget_group_addresses"),
    {},
};

}  // namespace lockstep::python::torch
