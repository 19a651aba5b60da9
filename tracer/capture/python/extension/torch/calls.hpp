#pragma once

#include <array>
#include <optional>
#include <unordered_map>

#include "../bindings.hpp"
#include "completion.hpp"
#include "operands.hpp"

// Records the calls of c10d's operators, for the kernels in C++ and those in Python.
namespace lockstep::python::torch {

struct KnownCall {
    capture::PreparedPtr prepared;
    Owned script_site;  // its address is part of the key, and must not be used again
};

// The GIL guards it.
struct Group {
    capture::CommEndPtr comm_end;
    int32_t member = 0;
    int32_t size = 1;
    std::array<bool, 4> on_gloo{};  // by DeviceType
    std::unordered_map<uint64_t, KnownCall> known;
};
using GroupPtr = std::shared_ptr<Group>;

struct OpenCall {
    Pending pending;
    bool only_enqueued = false;
};

// Needs the GIL. `caller` is the Python frame that called the operator, or None, as on autograd's threads. `described`
// is set if given. Returns nothing for a call that reaches no other rank.
[[nodiscard]] std::optional<OpenCall> enter_operator(const Operator& called, const Operands& given, Group& group,
                                                     PyObject* caller, Fingerprint* described);

// The back end has returned from a call that it only enqueued, or that gave no Work, or has refused it.
void leave_operator(const OpenCall& call, const CallError* error);

}  // namespace lockstep::python::torch
