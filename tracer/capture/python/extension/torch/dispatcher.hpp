#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "../objects.hpp"
#include "operands.hpp"

// PyTorch's dispatcher without its headers: a few exported functions, and the layout of the values that a boxed kernel
// is given. lockstep/hooks/torch_distributed/native_kernels.py names the releases that this holds for.
namespace lockstep::python::torch {

// c10::IValue. Its tags change between releases, so only the operator's schema tells what it holds.
struct Value {
    union {
        void* pointer;
        int64_t integer;
        bool truth;
    };
    uint32_t tag;
};

// std::vector<c10::IValue>.
struct Values {
    const Value* first;
    const Value* end;
    const Value* capacity;
};

// c10::OperatorHandle.
struct OperatorHandle {
    const void* entry;
};

using BoxedKernel = void(void* functor, const OperatorHandle& handle, uint64_t keys, Values* stack);

[[nodiscard]] std::span<const Value> items_of(const Value& list);
// The C++ object in a value of a custom class, such as a ProcessGroup or a Work.
[[nodiscard]] const void* object_in(const Value& box);
[[nodiscard]] int reduce_op_in(const Value& box);
// Keeps a value of a custom class alive.
[[nodiscard]] std::shared_ptr<const Value> share(const Value& box);
// The C++ object in an instance of one of PyTorch's Python classes.
[[nodiscard]] const void* object_in(PyObject* instance);

class Dispatcher {
public:
    // Takes (bits, number, dense) of each dispatch key below BackendSelect, the most urgent first, and (name, bytes) of
    // each dtype. Throws if PyTorch lacks a function.
    Dispatcher(PyObject* keys_below, PyObject* dtypes);

    // The kernel stays for as long as the torch::Library does.
    void add_kernel(PyObject* library, const char* name, BoxedKernel* kernel) const;
    // Goes on with the call below BackendSelect. PyTorch's exceptions pass through.
    void redispatch(const OperatorHandle& handle, uint64_t keys, Values* stack) const;

    // Whether all tensors of a call have strides and memory of their own.
    [[nodiscard]] bool is_dense(uint64_t keys) const { return next_key(keys).dense; }
    [[nodiscard]] TensorView view_of(const Value& tensor, bool dense) const;
    // A value of a custom class as a ScriptObject. It needs the GIL.
    [[nodiscard]] Owned to_python(const Value& box) const;

private:
    struct Functions;
    struct Key {
        uint64_t bits = 0;
        uint16_t number = 0;
        bool dense = false;
    };
    [[nodiscard]] Key next_key(uint64_t keys) const;

    std::shared_ptr<const Functions> functions_;
    std::vector<Key> keys_below_;
    uint64_t bits_below_ = 0;
    std::vector<ElementType> element_types_;  // by c10::ScalarType
};

}  // namespace lockstep::python::torch
