#include "arguments.hpp"

#include <algorithm>

#include "gpu.hpp"
#include "staging.hpp"
#include "views.hpp"

namespace lockstep::collectives {
namespace {

[[noreturn]] void reject_tensor(const char* role, const char* fault, ErrorKind kind = ErrorKind::invalid_argument) {
    reject(std::string{"the "} + role + " " + fault, kind);
}

}  // namespace

void reject(const std::string& reason, ErrorKind kind) { throw Error{kind, reason}; }

const char* name_of(ReduceOp op) {
    constexpr const char* names[] = {"sum", "prod", "min", "max", "mean"};
    return op <= ReduceOp::mean ? names[static_cast<size_t>(op)] : "invalid";
}

void check_reduction(Dtype dtype, ReduceOp op) {
    if (op > ReduceOp::mean) reject("the operation must be sum, prod, min, max or mean");
    const bool unordered = dtype >= Dtype::complex64 && (op == ReduceOp::min || op == ReduceOp::max);
    if (unordered || (dtype == Dtype::boolean && op == ReduceOp::mean)) {
        reject(std::string{name_of(dtype)} + " has no " + name_of(op), ErrorKind::unsupported);
    }
}

void check_readable(const TensorView& view, const char* role) {
    if (view.absent()) reject_tensor(role, "is missing");
    if (view.elements() == 0) return;
    if (!view.data()) reject_tensor(role, "has elements but a null address");
    if (view.on_gpu()) {
        const DeviceScope usable{view.device().device_id};
    } else if (view.device().device_type != kDLCPU && view.device().device_type != kDLCUDAHost) {
        reject_tensor(role, "is neither in host memory nor in CUDA memory", ErrorKind::unsupported);
    }
}

void check_writable(const TensorView& view, const char* role) {
    check_readable(view, role);
    if (view.read_only()) reject_tensor(role, "is read-only");
    if (repeats_elements(view)) reject_tensor(role, "cannot be written, because its elements share memory");
}

void check_output(const TensorView& output, Dtype dtype, std::span<const int64_t> shape, const TensorView& input) {
    check_writable(output, "output");
    if (output.dtype() != dtype || !std::ranges::equal(output.shape(), shape)) {
        reject("the output is " + tensor_text(output) + ", but the result is " + std::string{name_of(dtype)} +
               shape_text(shape));
    }
    if (input.on_gpu() && output.on_gpu() && input.device().device_id != output.device().device_id) {
        reject("the input and the output are on different GPUs", ErrorKind::unsupported);
    }
}

Tensor place_output(const Output& output, Dtype dtype, std::span<const int64_t> shape, const TensorView& input) {
    if (!output.into.absent()) {
        check_output(shape.empty() ? output.into : as_rows(output.into), dtype, shape, input);
        return Tensor{output.into};
    }
    if (!output.allocate) return Tensor::allocate(dtype, shape, input.device());
    const TensorView wanted{nullptr, dtype, shape, {}, input.device()};
    void* const data = output.allocate(wanted);
    if (!data && wanted.elements() > 0)
        reject("cannot allocate the result, " + tensor_text(wanted), ErrorKind::out_of_memory);
    return Tensor{dense_like(wanted, data, wanted.device())};
}

std::vector<int64_t> checked_lengths(std::span<const int64_t> lengths, int64_t rows, int ranks) {
    if (lengths.empty()) return split_evenly(rows, ranks);
    if (std::ssize(lengths) != ranks) {
        reject("there are " + std::to_string(lengths.size()) + " lengths for " + std::to_string(ranks) + " ranks");
    }
    __int128_t total = 0;
    for (const int64_t length : lengths) {
        if (length < 0) reject("the lengths " + shape_text(lengths) + " include a negative one");
        total += length;
    }
    if (total != rows)
        reject("the lengths " + shape_text(lengths) + " do not add up to the " + std::to_string(rows) +
               " rows of the input");
    return {lengths.begin(), lengths.end()};
}

void SafeInput::keep_apart_from(const TensorView& output, void* stream) {
    if (may_overlap(input_, output)) copy_ = clone(input_, stream);
}

}  // namespace lockstep::collectives
