// What annotate.h, composite.h and the Fortran module call.
#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "capture/front/hooks.hpp"
#include "capture/front/mpi_library.hpp"
#include "capture/front/process_recorder.hpp"
#include "lockstep/composite.h"
#include "model/hash.hpp"
#include "rules/geometry.hpp"

namespace lockstep::capture {
namespace {

constexpr int most_axes = 64;
constexpr size_t most_prepared_composites = 1024;

const char* or_empty(const char* text) { return text != nullptr ? text : ""; }

std::optional<Tensor> tensor_of(int axes, const int64_t* shape, const int64_t* strides) {
    if (axes < 0 || axes > most_axes || (axes > 0 && shape == nullptr)) return std::nullopt;
    Tensor tensor{.shape = {shape, shape + axes}};
    if (std::ranges::any_of(tensor.shape, [](int64_t length) { return length < 0; })) return std::nullopt;
    uint64_t c_stride = 1;
    for (int axis = axes - 1; strides != nullptr && axis >= 0; c_stride *= shape[axis--]) {
        if (shape[axis] > 1 && static_cast<uint64_t>(strides[axis]) != c_stride) {
            tensor.strides.assign(strides, strides + axes);
        }
    }
    return tensor;
}

// `peers` is how many ranks' blocks the tensor holds.
std::optional<Buffer> buffer_of(const lockstep_composite_tensor* given, int32_t peers) {
    std::optional<Tensor> tensor =
        given != nullptr ? tensor_of(given->ndim, given->shape, given->strides) : std::nullopt;
    if (!tensor) return std::nullopt;
    tensor->dtype = dtype_named(or_empty(given->dtype)).value_or(Dtype::unknown);
    const int64_t elements = tensor->elements();
    return Buffer{.count = elements % peers == 0 ? elements / peers : elements,
                  .type = basic_datatype(tensor->dtype),
                  .tensor = std::make_shared<const Tensor>(std::move(*tensor)),
                  .device = given->cuda_device < 0 ? Device{Memory::host}
                                                   : Device{Memory::cuda, static_cast<int16_t>(given->cuda_device)}};
}

Fingerprint fingerprint_of(const lockstep_composite& given, int32_t size) {
    Fingerprint call{.op = op_named(or_empty(given.operation)).value_or(Op::unknown),
                     .api = Api::corrected,
                     .in_place = given.in_place != 0,
                     .ragged = given.ragged != 0,
                     .settings = or_empty(given.settings)};
    if (info(call.op).rooted()) call.root = given.root;
    for (size_t row = 0; row < reduce_op_count; ++row) {
        const auto candidate = static_cast<ReduceOp>(row);
        if (reduce_op_name(candidate) == or_empty(given.reduce_op)) call.reduce_op = candidate;
    }
    const auto blocks = [&](lockstep::Side side) { return per_peer(call.op, side) && !call.ragged ? size : 1; };
    call.send = buffer_of(given.send, blocks(lockstep::Side::send));
    call.recv = buffer_of(given.recv, blocks(lockstep::Side::recv));
    return call;
}

CommEndPtr comm_end_of(const lockstep_composite& given) {
    if (given.comm == nullptr) return this_thread.outer.comm_end != nullptr ? *this_thread.outer.comm_end : nullptr;
    return mpi_is_bound && back_end.comm_end_at != nullptr ? back_end.comm_end_at(given.comm) : nullptr;
}

// False if the call is not shown.
bool begin_composite(const lockstep_composite* given) {
    if (given == nullptr || given->size < sizeof *given) return false;
    if (this_thread.composite_depth > 0 || this_thread.outer.suppressed > 0) return false;
    CommEndPtr comm_end = comm_end_of(*given);
    if (!comm_end) return false;
    Fingerprint call = fingerprint_of(*given, comm_end->size);
    const uint64_t key = hash_of(path_key(given->site), reinterpret_cast<uintptr_t>(comm_end.get()), call.identity());
    auto& known = recorder().thread_log().prepared_composites;
    if (known.size() >= most_prepared_composites) known.clear();
    PreparedPtr& prepared = known[key];
    if (!prepared) prepared = recorder().prepare(std::move(comm_end), std::move(call), {.return_address = given->site});
    if (prepared) recorder().begin_composite(*prepared);
    return prepared != nullptr;
}

void read_composite_input(const lockstep_composite_tensor& given) {
    ThreadLog& log = recorder().thread_log();
    if (!log.composite_call || given.ndim < 0 || given.ndim > most_axes) return;
    Payload& payload = log.composite_payload ? *log.composite_payload : log.composite_payload.emplace();
    const auto read = [&](const lockstep_composite_tensor& values) {
        const std::optional<Buffer> buffer = buffer_of(&values, 1);
        if (buffer) recorder().record_input(log.composite_call, payload, {values.data, &*buffer});
    };
    if (log.composite_call.keeps_data || given.shape == nullptr || given.strides == nullptr) return read(given);

    // For a checksum any order will do, and that of memory mostly needs no packed copy.
    int order[most_axes];
    std::iota(order, order + given.ndim, 0);
    std::sort(order, order + given.ndim,
              [&](int left, int right) { return std::abs(given.strides[left]) > std::abs(given.strides[right]); });
    int64_t shape[most_axes];
    int64_t strides[most_axes];
    for (int axis = 0; axis < given.ndim; ++axis) {
        shape[axis] = given.shape[order[axis]];
        strides[axis] = given.strides[order[axis]];
    }
    lockstep_composite_tensor in_memory_order = given;
    in_memory_order.shape = shape;
    in_memory_order.strides = strides;
    read(in_memory_order);
    // The place of a NaN counts in the order of the indexes.
    if (payload.non_finite_count != 0 && !std::is_sorted(order, order + given.ndim)) read(given);
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

void lockstep_annotate_buffer(const void* data, const char* name, int ndim, const int64_t* shape,
                              const int64_t* strides) {
    recorder().safely([&] {
        std::optional<Tensor> tensor = tensor_of(ndim, shape, strides);
        if (!tensor)
            return recorder().warn("lockstep_buffer takes up to 64 axes of length 0 or more; a call is ignored.");
        tensor->name = or_empty(name);
        recorder().annotate_array(data, std::move(*tensor));
    });
}

void lockstep_annotate_label(const char* label) { recorder().label_next_call(or_empty(label)); }

void lockstep_annotate_step() { recorder().step(); }

void lockstep_annotate_composite_begin(const lockstep_composite* call) {
    recorder().safely([&] {
        ThreadLog& log = recorder().thread_log();
        if (log.open_composites.empty()) log.composite_payload.reset();
        log.open_composites.push_back(begin_composite(call));
    });
}

void lockstep_annotate_composite_input(const lockstep_composite_tensor* values) {
    if (values == nullptr || recorder().settings().payload == PayloadMode::none) return;
    recorder().safely([&] { read_composite_input(*values); });
}

void lockstep_annotate_composite_end(const char* error) {
    recorder().safely([&] {
        std::vector<bool>& open = recorder().thread_log().open_composites;
        if (open.empty()) return;
        const CallError failure{ErrorClass::other, 0, or_empty(error)};
        if (open.back()) recorder().end_composite(error != nullptr ? &failure : nullptr, nullptr);
        open.pop_back();
    });
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace lockstep::capture
