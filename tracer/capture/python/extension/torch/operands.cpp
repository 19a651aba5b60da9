#include "operands.hpp"

#include <algorithm>
#include <iterator>

#include "../bindings.hpp"
#include "../descriptions.hpp"

namespace lockstep::python::torch {
namespace {

using Tensors = std::span<const TensorView>;

// By the number of c10d::ReduceOp::RedOpType. PREMUL_SUM and later ones count as user-defined.
ReduceOp reduce_op_numbered(size_t number) {
    using enum ReduceOp;
    constexpr ReduceOp known[] = {sum, mean, prod, min, max, band, bor, bxor};
    return number < std::size(known) ? known[number] : user;
}

bool input_is_per_peer(Op op) { return op == Op::scatter || op == Op::reduce_scatter || op == Op::alltoall; }
bool output_is_per_peer(Op op) { return op == Op::gather || op == Op::allgather || op == Op::alltoall; }

Op with_counts(Op op) {
    switch (op) {
        case Op::gather: return Op::gatherv;
        case Op::scatter: return Op::scatterv;
        case Op::allgather: return Op::allgatherv;
        case Op::alltoall: return Op::alltoallv;
        default: return op;
    }
}

// Split sizes may be anything, so this wraps around.
int64_t times(int64_t left, int64_t right) {
    return static_cast<int64_t>(static_cast<uint64_t>(left) * static_cast<uint64_t>(right));
}

int64_t elements_in(std::span<const int64_t> shape) {
    int64_t product = 1;
    for (const int64_t length : shape) product = times(product, length);
    return product;
}

// Axes of length one, and empty arrays, have no order.
bool is_in_c_order(const TensorView& tensor) {
    if (!tensor.strides || elements_in(tensor.shape) == 0) return true;
    int64_t expected = 1;
    for (size_t axis = tensor.shape.size(); axis-- > 0; expected *= tensor.shape[axis]) {
        if (tensor.shape[axis] > 1 && (*tensor.strides)[axis] != expected) return false;
    }
    return true;
}

// The driver knows what PyTorch does not say: whether memory is pinned or managed.
Device device_of(const TensorView& tensor) {
    if (tensor.device != DeviceType::cpu && tensor.device != DeviceType::cuda) return {};
    const Device by_driver = recorder().device_of(tensor.address);
    const bool managed = by_driver.memory == Memory::managed;
    if (tensor.device == DeviceType::cuda) return {managed ? Memory::managed : Memory::cuda, tensor.device_index};
    return managed || by_driver.memory == Memory::pinned ? by_driver : Device{Memory::host};
}

Tensor array_of(const TensorView& tensor, bool raw_memory) {
    Tensor array{.shape = {tensor.shape.begin(), tensor.shape.end()},
                 .dtype = tensor.element.dtype,
                 .raw_memory = raw_memory && tensor.strides};
    if (!is_in_c_order(tensor)) array.strides.assign(tensor.strides->begin(), tensor.strides->end());
    return array;
}

Tensor flattened(Tensors tensors) {
    const ElementType element = tensors.front().element;
    const bool alike = std::ranges::count(tensors, element, &TensorView::element) == std::ssize(tensors);
    int64_t length = 0;
    for (const TensorView& tensor : tensors) length += elements_in(tensor.shape) * (alike ? 1 : tensor.element.bytes);
    return {.shape = {length}, .dtype = alike ? element.dtype : Dtype::uint8};
}

Tensor joined(Tensors tensors, bool raw_memory) {
    return tensors.size() == 1 ? array_of(tensors.front(), raw_memory) : flattened(tensors);
}

// Along a new first axis if they are alike, else flat.
Tensor stacked(Tensors tensors, bool raw_memory) {
    const TensorView& first = tensors.front();
    Tensor array = array_of(first, raw_memory);
    for (const TensorView& tensor : tensors) {
        if (!std::ranges::equal(tensor.shape, first.shape)) return flattened(tensors);
        if (!tensor.strides || (first.strides && std::ranges::equal(*tensor.strides, *first.strides))) continue;
        array.strides.clear();
        array.raw_memory = false;
    }
    if (!array.strides.empty()) array.strides.insert(array.strides.begin(), elements_in(first.shape));
    array.shape.insert(array.shape.begin(), std::ssize(tensors));
    return array;
}

Buffer buffer_of(Tensor array, const TensorView& first) {
    return {.count = elements_in(array.shape),
            .type = basic_datatype(array.dtype),
            .tensor = std::make_shared<const Tensor>(std::move(array)),
            .device = device_of(first)};
}

void give_counts(Buffer& buffer, std::span<const int64_t> counts) {
    buffer.count = unknown_count;
    buffer.blocks = adjoining_blocks(counts);
}

Buffer per_peer_buffer(const Operand& operand, int32_t peers, bool coalesced, bool raw_memory) {
    const Tensors tensors = operand.tensors;
    const bool one_for_each = operand.listed && !coalesced;
    Buffer buffer = buffer_of(one_for_each ? stacked(tensors, raw_memory) : joined(tensors, raw_memory), tensors[0]);
    std::vector<int64_t> counts;
    if (one_for_each) {
        buffer.count = elements_in(tensors.front().shape);
        for (const TensorView& tensor : tensors) counts.push_back(elements_in(tensor.shape));
        if (std::ssize(counts) == peers && std::ranges::count(counts, buffer.count) == peers) return buffer;
    } else if (operand.split_sizes.empty()) {
        buffer.count /= peers;
        return buffer;
    } else {
        const std::span<const int64_t> shape = buffer.tensor->shape;
        const int64_t row = shape.empty() ? 1 : elements_in(shape.subspan(1));
        for (const int64_t rows : operand.split_sizes) counts.push_back(times(rows, row));
    }
    give_counts(buffer, counts);
    return buffer;
}

}  // namespace

DeviceType Operands::device() const {
    const Operand& first = output.tensors.empty() ? input : output;
    return first.tensors.empty() ? DeviceType::cpu : first.tensors.front().device;
}

Fingerprint describe(const Operator& called, const Operands& given, Seat seat) {
    // A call that cannot be described still takes its number, or all later ones would seem wrong.
    if (!given.complete) return {.op = called.op, .api = Api::torch, .only_enqueued = true};
    const Op op = called.op;
    const bool in_place = called.has_input && !called.has_output;
    // These take a tensor's address and length, and never look at its strides.
    const bool raw_memory = (in_place && !called.coalesced) || (op == Op::scatter && seat.on_gloo);
    const auto side = [&](bool exists, const Operand& operand, bool per_peer) -> std::optional<Buffer> {
        if (!exists || operand.tensors.empty()) return std::nullopt;
        if (!per_peer) return buffer_of(joined(operand.tensors, raw_memory), operand.tensors.front());
        if (given.root != no_root && given.root != seat.member) return std::nullopt;
        return per_peer_buffer(operand, seat.size, called.coalesced, raw_memory);
    };
    Fingerprint call{.op = op,
                     .api = Api::torch,
                     .reduce_op = given.reduce_op ? reduce_op_numbered(*given.reduce_op) : ReduceOp::none,
                     .root = given.root,
                     .in_place = in_place && op != Op::bcast && (op != Op::reduce || given.root == seat.member),
                     .only_enqueued = !seat.on_gloo,
                     .send = side(called.has_input, given.input, input_is_per_peer(op)),
                     .recv = side(called.has_output, given.output, output_is_per_peer(op)),
                     .settings = called.settings};
    if ((call.send && call.send->blocks) || (call.recv && call.recv->blocks)) call.op = with_counts(op);
    if (op == Op::reduce_scatter && call.send && !call.send->blocks)
        give_counts(*call.send, std::vector<int64_t>(seat.size, call.send->count));
    return call;
}

bool is_discarded(const Fingerprint& call) {
    // PyTorch makes the other calls of sends and receives, and an empty one of those still meets its peer.
    constexpr Op collectives[] = {Op::allreduce, Op::reduce, Op::bcast, Op::allgather, Op::reduce_scatter};
    const auto is_empty = [](const std::optional<Buffer>& side) { return !side || side->total_count() == 0; };
    return call.only_enqueued && call.send && is_empty(call.send) && is_empty(call.recv) &&
           std::ranges::count(collectives, call.op) > 0;
}

}  // namespace lockstep::python::torch
