#pragma once

#include "model/fingerprint.hpp"
#include "model/process.hpp"
#include "model/trace.hpp"
#include "objects.hpp"

// Reads the named tuples of lockstep/hooks/descriptions.py, or lists with the same items.
namespace lockstep::python {

[[nodiscard]] Tensor tensor_from(PyObject* array);
[[nodiscard]] Device device_from(PyObject* array);
[[nodiscard]] Buffer buffer_from(PyObject* side);
[[nodiscard]] Fingerprint fingerprint_from(PyObject* description);
[[nodiscard]] CallError error_from(PyObject* failure);
// From (file, line, function).
[[nodiscard]] Site site_from(PyObject* frame);
// From "mpi", "torch", "horovod" or "xla".
[[nodiscard]] Api api_from(PyObject* name);
// From "untraced" or "detail".
[[nodiscard]] GapKind gap_kind_from(PyObject* name);
// From "group_made" or "no_gradient".
[[nodiscard]] ObservationKind observation_kind_from(PyObject* name);
// From "receive", "send" or "collective".
[[nodiscard]] WaitKind wait_kind_from(PyObject* name);

[[nodiscard]] std::shared_ptr<const PeerBlocks> adjoining_blocks(std::span<const int64_t> counts);

// The items of a Description, in plain tuples and without the subject. Each side must have a tensor.
[[nodiscard]] PyObject* description_of(const Fingerprint& call);

// The name that an Array's `memory` has in Python.
[[nodiscard]] const char* memory_name(Memory memory);

}  // namespace lockstep::python
