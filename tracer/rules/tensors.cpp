#include "rules/tensors.hpp"

#include <algorithm>
#include <map>

#include "model/back_ends.hpp"
#include "model/hash.hpp"
#include "model/text.hpp"
#include "rules/poll.hpp"

namespace lockstep {
namespace {

bool elementwise(const Fingerprint& call) {
    const Flow flow = info(call.op).flow;
    return flow == Flow::broadcast || flow == Flow::reduce || flow == Flow::allreduce || flow == Flow::scan;
}

uint64_t shape_key(std::span<const int64_t> shape) {
    uint64_t key = 0;
    for (const int64_t length : shape) key = hash_of(key, length);
    return key;
}

// The array, if the library goes through it as flat memory. A derived type may undo any order.
const Tensor* flat_array(const Buffer* buffer) {
    if (!buffer || !buffer->tensor || !buffer->tensor->raw_memory || buffer->blocks) return nullptr;
    if (!buffer->type || buffer->type->derived() || buffer->count <= 1) return nullptr;
    return buffer->tensor.get();
}

// The order in memory of some axes, counted from the last one. Axes of length one have no order.
uint64_t order_key(const Tensor& tensor, std::span<const int64_t> lengths) {
    if (tensor.strides.size() != tensor.shape.size()) return 0;
    const std::span<const int64_t> strides = std::span{tensor.strides}.last(lengths.size());
    std::vector<size_t> axes;
    for (size_t axis = 0; axis < lengths.size(); ++axis) {
        if (lengths[axis] > 1) axes.push_back(axis);
    }
    std::ranges::stable_sort(axes, std::greater{}, [&](size_t axis) { return strides[axis]; });
    if (std::ranges::is_sorted(axes)) return 0;
    uint64_t key = 0;
    for (const size_t axis : axes) key = hash_of(key, axis);
    return key;
}

// Where one axis ends and the next begins, in elements. Flattening only takes such cuts away.
std::vector<uint64_t> cuts_of(const Tensor& tensor) {
    std::vector<uint64_t> cuts;
    uint64_t elements = 1;
    for (const int64_t length : tensor.shape) {
        if (length > 1) cuts.push_back(elements *= static_cast<uint64_t>(length));
    }
    return cuts;
}

bool flattens_to(const Tensor& tensor, const Tensor& flatter) {
    return std::ranges::includes(cuts_of(tensor), cuts_of(flatter));
}

// The array, if the call moves all of it.
const Tensor* whole_array(const Fingerprint* call) {
    const Buffer* const buffer = call ? call->primary() : nullptr;
    if (!buffer || !buffer->tensor || !buffer->type) return nullptr;
    const int64_t elements = buffer->tensor->elements();
    return elements > 0 && elements == buffer->type->signature.times(buffer->count).elements ? buffer->tensor.get()
                                                                                             : nullptr;
}

Poll::Describe passed_array(const Meeting& meeting) {
    return [&meeting](uint64_t, int32_t member) {
        return "passed " + buffer_text(*meeting.members[member].call->primary());
    };
}

}  // namespace

bool shapes_fit(const Tensor& one, const Tensor& other) { return flattens_to(one, other) || flattens_to(other, one); }

uint64_t layout_key(const Fingerprint& call) {
    const Tensor* const array = flat_array(call.primary());
    return array ? order_key(*array, array->shape) : 0;
}

bool scrambles_own_result(const Fingerprint& call) {
    if (!call.send || !call.recv) return false;
    const Tensor* block = flat_array(&*call.send);
    const Tensor* whole = flat_array(&*call.recv);
    if (!block || !whole) return false;
    if (info(call.op).flow == Flow::scatter || info(call.op).flow == Flow::reduce_scatter) std::swap(block, whole);
    // Blocks are stacked along a new first axis, or joined along their own.
    const size_t axes = block->shape.size();
    if (axes < 2 || whole->shape.size() < axes) return false;
    const size_t same_axes = elementwise(call) || whole->shape.size() > axes ? axes : axes - 1;
    if (!std::ranges::equal(std::span{block->shape}.last(same_axes), std::span{whole->shape}.last(same_axes)))
        return false;
    return order_key(*block, block->shape) != order_key(*whole, block->shape);
}

bool reads_through_gaps(const Fingerprint& call) {
    const Tensor* const array =
        back_end_of(call).assumes_dense_arrays && elementwise(call) ? flat_array(call.primary()) : nullptr;
    if (!array || array->strides.size() != array->shape.size() || call.only_enqueued) return false;
    uint64_t span = 1;
    for (size_t axis = 0; axis < array->shape.size(); ++axis) {
        span += static_cast<uint64_t>(array->shape[axis] - 1) * static_cast<uint64_t>(array->strides[axis]);
    }
    return span != static_cast<uint64_t>(array->elements());
}

uint64_t array_key(const Fingerprint& call) {
    const Buffer* const buffer = call.primary();
    if (!buffer || !buffer->tensor) return 0;
    std::span<const int64_t> shape = buffer->tensor->shape;
    if (call.ragged) {
        shape = shape.subspan(shape.empty() ? 0 : 1);
    } else if (!elementwise(call) && call.op != Op::all_reduce_indexed) {
        shape = {};
    }
    return hash_of(shape_key(shape), layout_key(call), buffer->tensor->dtype, buffer->dtype(),
                   buffer->device.memory == Memory::cuda);
}

std::optional<Fault> check_layouts(const Meeting& meeting) {
    std::map<uint64_t, Poll> by_shape;
    for (int32_t member = 0; member < meeting.size(); ++member) {
        const Fingerprint* const call = meeting.members[member].call;
        const Tensor* const array = call && call->repair.empty() ? flat_array(call->primary()) : nullptr;
        if (array) by_shape[shape_key(array->shape)].vote(member, layout_key(*call));
    }
    for (const auto& [shape, poll] : by_shape) {
        auto fault = poll.fault(meeting, Kind::layout_mismatch, Severity::error, [&](uint64_t, int32_t member) {
            return "passed an array in " + layout_text(*meeting.members[member].call->primary()->tensor);
        });
        if (fault) return fault;
    }
    return std::nullopt;
}

// An explicit datatype makes MPI read any array as that type. Only arithmetic on it does harm.
std::optional<Fault> check_array_dtypes(const Meeting& meeting) {
    Poll poll;
    for (int32_t member = 0; member < meeting.size(); ++member) {
        const Fingerprint* const call = meeting.members[member].call;
        const Buffer* const buffer = call ? call->primary() : nullptr;
        if (!buffer || !buffer->tensor || !buffer->type || buffer->count <= 0) continue;
        if (call->reduce_op < ReduceOp::sum || call->reduce_op > ReduceOp::max) continue;
        // Arrays of another width are views on purpose: raw bytes, or complex numbers as pairs.
        const DtypeInfo& own = info(buffer->tensor->dtype);
        if (own.bytes > 1 && own.bytes == info(buffer->type->dtype).bytes)
            poll.vote(member, own.kind == NumberKind::floating);
    }
    return poll.fault(meeting, Kind::dtype_mismatch, Severity::warning, passed_array(meeting));
}

std::optional<Fault> check_shapes(const Meeting& meeting) {
    const Tensor* finest = nullptr;
    for (const Participant& member : meeting.members) {
        const Tensor* const array = member.call && elementwise(*member.call) ? whole_array(member.call) : nullptr;
        if (array && (!finest || cuts_of(*array).size() > cuts_of(*finest).size())) finest = array;
    }
    if (!finest) return std::nullopt;
    Poll poll;
    for (int32_t member = 0; member < meeting.size(); ++member) {
        const Tensor* const array = whole_array(meeting.members[member].call);
        // A flat array fits any shape, and so has no vote.
        if (array && cuts_of(*array).size() > 1) {
            poll.vote(member, shape_key((flattens_to(*finest, *array) ? finest : array)->shape));
        }
    }
    return poll.fault(meeting, Kind::shape_mismatch, Severity::warning, passed_array(meeting));
}

std::optional<Fault> check_devices(const Meeting& meeting) {
    Poll poll;
    for (int32_t member = 0; member < meeting.size(); ++member) {
        const Fingerprint* const call = meeting.members[member].call;
        const Buffer* const buffer = call ? call->primary() : nullptr;
        if (!buffer || !buffer->tensor || buffer->tensor->elements() == 0) continue;
        // Under MPI, a root often keeps on the host what the others keep on their devices.
        if (!back_end_of(*call).needs_one_device_kind && meeting.seat(member).root_member(call->root) == member)
            continue;
        const Memory memory = buffer->device.memory;
        if (memory != Memory::unknown && memory != Memory::managed) poll.vote(member, memory == Memory::cuda);
    }
    return poll.fault(meeting, Kind::device_mismatch, Severity::warning, [](uint64_t on_device, int32_t) {
        return on_device ? "passed device memory" : "passed host memory";
    });
}

std::optional<Fault> check_whole_arrays(const Meeting& meeting) {
    Poll dtypes, shapes;
    for (int32_t member = 0; member < meeting.size(); ++member) {
        const Fingerprint* const call = meeting.members[member].call;
        const Buffer* const buffer = call ? call->primary() : nullptr;
        if (!buffer || !buffer->tensor) continue;
        dtypes.vote(member, static_cast<uint64_t>(buffer->dtype()));
        const std::span<const int64_t> shape = buffer->tensor->shape;
        if (call->ragged) {
            shapes.vote(member, shape_key(shape.subspan(shape.empty() ? 0 : 1)));
        } else if (elementwise(*call) || call->op == Op::all_reduce_indexed) {
            shapes.vote(member, shape_key(shape));
        }
    }
    if (auto fault = dtypes.fault(meeting, Kind::dtype_mismatch, Severity::error, passed_array(meeting))) return fault;
    return shapes.fault(meeting, Kind::shape_mismatch, Severity::error, passed_array(meeting));
}

}  // namespace lockstep
