#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "../bindings.hpp"

// gloo's calls from their start to their completion. A wait from Python is seen directly. DDP and futures wait in C++,
// so a thread polls for those calls. A callback on the future would be more exact, but gloo's threads would then need
// the GIL, and so hang on any caller that waits holding it.
namespace lockstep::python::torch {

enum class Waiter : uint8_t {
    at_once,      // PyTorch's Python function, before it returns
    program,      // with Work.wait
    wait_tensor,  // a functional collective's
    unseen,       // code that the hooks cannot see
};

struct Pending {
    capture::Call call;
    capture::CommEndPtr comm_end;
    Waiter waiter = Waiter::unseen;
    std::vector<const void*> results;  // what wait_tensor may be given
    std::function<Owned()> work;       // keeps the Work alive, and gives it as a Python object
    // For --payload: a Python function that is told at the end whether the output may be read.
    std::shared_ptr<PyObject> on_end;
    bool has_output = false;
    int64_t since_ns = 0;
    int64_t next_poll_ns = 0;
};

enum class Ending : uint8_t { queued, completed, completed_unseen, completed_in_wait };

// It needs the GIL only for `on_end`.
void end_call(const Pending& pending, const CallError* error, Ending ending);

// These need no GIL. A work is known by an address, and whoever takes it records its end.
void watch(const void* work, Pending pending);
[[nodiscard]] std::optional<Pending> take_work_behind(const void* result);

// What stands for a Python Work: the object itself, until the kernels in C++ say otherwise.
extern const void* (*address_of_work)(PyObject* work);

extern PyMethodDef completion_methods[];

}  // namespace lockstep::python::torch
