#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "model/fingerprint.hpp"

// The arguments of a c10d operator, and what they mean as a call.
namespace lockstep::python::torch {

enum class DeviceType : uint8_t { cpu, cuda, meta, other };

struct ElementType {
    Dtype dtype = Dtype::unknown;
    int64_t bytes = 1;
    bool operator==(const ElementType&) const = default;
};

struct TensorView {
    std::span<const int64_t> shape;
    std::optional<std::span<const int64_t>> strides;  // a sparse tensor has none
    ElementType element;
    DeviceType device = DeviceType::cpu;
    int16_t device_index = 0;
    const void* address = nullptr;  // null without memory of its own
};

// A tensor, or nested lists of them.
struct Operand {
    std::vector<TensorView> tensors;
    bool listed = false;
    std::vector<int64_t> split_sizes;
};

struct Operands {
    Operand input;
    Operand output;
    int32_t root = no_root;
    std::optional<int> reduce_op;  // a c10d::ReduceOp::RedOpType
    std::optional<bool> async_op;  // where the operator has that argument
    bool complete = true;          // false if they could not be read

    [[nodiscard]] DeviceType device() const;
};

// A row of OPERATORS in lockstep/hooks/torch_distributed/operations.py.
struct Operator {
    Op op = Op::unknown;
    bool has_input = false;
    bool has_output = false;
    bool coalesced = false;
    std::string settings;

    // Where the results will be.
    [[nodiscard]] const Operand& results_in(const Operands& given) const {
        return has_output ? given.output : given.input;
    }
};

struct Seat {
    int32_t member = 0;
    int32_t size = 1;
    bool on_gloo = false;
};

[[nodiscard]] Fingerprint describe(const Operator& called, const Operands& given, Seat seat);

// Whether NCCL returns from the call at once, without a word to the other ranks.
[[nodiscard]] bool is_discarded(const Fingerprint& call);

}  // namespace lockstep::python::torch
