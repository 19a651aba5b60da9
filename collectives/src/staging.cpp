#include "staging.hpp"

#include <cstring>

#include "arguments.hpp"
#include "tiling.hpp"

namespace lockstep::collectives {
namespace {

bool uses_gpu(const TensorView& view) { return view.elements() > 0 && view.on_gpu(); }
bool uses_host(const TensorView& view) { return view.elements() > 0 && !view.on_gpu(); }

// Both are on the host, or both on the current GPU.
void enqueue_copy(const TensorView& from, const TensorView& to, void* stream) {
    if (!to.on_gpu()) {
        copy_on_host(plan_copy(from, to));
    } else if (from.contiguous() && to.contiguous()) {
        gpu().transfer(to.data(), from.data(), to.bytes(), stream);
    } else {
        gpu().copy(plan_copy(from, to), stream);
    }
}

void copy_through_the_host(const TensorView& from, const TensorView& to, void* stream) {
    const Tiling tiling{from.shape(), chunk_bytes_for({}, {.any_gpu = true}) / size_of(from.dtype()),
                        fast_axes_of(from) | fast_axes_of(to)};
    Stage{from, to, false, stream}.run({
        .count = tiling.count(),
        .slot_bytes = padded_bytes(tiling.box_elements() * size_of(from.dtype())),
        .prepare = [&](int64_t step,
                       StepBuffers& buffers) { buffers.update(tiling.box(from, step), tiling.box(to, step)); },
        .communicate = [](StepBuffers&) {},
    });
}

Scratch upload(std::span<const int64_t> rows, int ordinal, void* stream) {
    if (rows.empty()) return {};
    const auto bytes = static_cast<int64_t>(rows.size_bytes());
    Scratch copy{Memory::gpu, ordinal, bytes};
    gpu().transfer(copy.data(), rows.data(), bytes, stream);
    return copy;
}

}  // namespace

TensorView StepBuffers::take_wire_for(const TensorView& box) {
    if (!scratch_.data()) scratch_ = stage_->wire_scratch(stage_->slot_bytes_);
    char* const data = scratch_.data() + used_bytes_;
    used_bytes_ += padded_bytes(box.bytes());
    return dense_like(box, data, stage_->wire_memory_ == Memory::gpu ? cuda(stage_->ordinal_) : cpu);
}

Message& StepBuffers::send(const TensorView& input) {
    if (stage_->usable_as_wire(input)) return sends.emplace_back(Message{input.data(), input.bytes()});
    const TensorView wire = take_wire_for(input);
    stage_->load(input, wire, *this);
    return sends.emplace_back(Message{wire.data(), wire.bytes()});
}

Message& StepBuffers::receive(const TensorView& output, bool apart) {
    if (!apart && stage_->usable_as_wire(output)) return receives.emplace_back(Message{output.data(), output.bytes()});
    due_.push_back({take_wire_for(output), output});
    return receives.emplace_back(Message{due_.back().wire.data(), output.bytes()});
}

Message& StepBuffers::update(const TensorView& input, const TensorView& output) {
    // A transfer from the GPU is asynchronous only into pinned memory.
    const bool in_output = !output.absent() && stage_->usable_as_wire(output) && input.on_gpu() == output.on_gpu();
    const TensorView wire = in_output ? output : take_wire_for(input);
    if (wire.data() != input.data()) stage_->load(input, wire, *this);
    if (!in_output && !output.absent()) due_.push_back({wire, output});
    return receives.emplace_back(Message{wire.data(), wire.bytes()});
}

Stage::Stage(const TensorView& input, const TensorView& output, bool transport_reads_gpu_memory, void* stream)
    : stream_{stream} {
    for (StepBuffers& buffers : step_buffers_) buffers.stage_ = this;
    if (!uses_gpu(input) && !uses_gpu(output)) return;
    ordinal_ = (uses_gpu(input) ? input : output).device().device_id;
    device_.emplace(ordinal_);
    wire_memory_ = transport_reads_gpu_memory && !uses_host(input) && !uses_host(output) ? Memory::gpu : Memory::pinned;
}

Stage::~Stage() {
    for (const StepBuffers& buffers : step_buffers_) {
        if (buffers.event_) gpu().destroy_event(buffers.event_);
    }
}

void Stage::run(const Steps& steps) {
    slot_bytes_ = steps.slot_bytes;
    const int64_t ahead = device_ ? 1 : 0;
    const int64_t behind = steps.complete ? 1 : 0;
    const auto slot_of = [&](int64_t step) -> StepBuffers& { return step_buffers_[step % (ahead + 1 + behind)]; };
    const auto exists = [&](int64_t step) { return step >= 0 && step < steps.count; };

    for (int64_t step = -ahead; step < steps.count + behind; ++step) {
        if (exists(step + ahead)) {
            StepBuffers& buffers = slot_of(step + ahead);
            buffers.sends.clear();
            buffers.receives.clear();
            buffers.due_.clear();
            buffers.used_bytes_ = 0;
            steps.prepare(step + ahead, buffers);
            mark(buffers);
        }
        if (exists(step)) {
            settle(slot_of(step));
            steps.communicate(slot_of(step));
        }
        if (exists(step - behind)) {
            StepBuffers& buffers = slot_of(step - behind);
            if (steps.complete) steps.complete(buffers);
            for (const StepBuffers::Due& due : buffers.due_) store(due.wire, due.output);
            mark(buffers);
        }
    }
    if (device_) gpu().wait_for_stream(stream_);
}

Scratch Stage::wire_scratch(int64_t bytes) const { return {wire_memory_, ordinal_, bytes}; }

void Stage::copy_wire(void* to, const void* from, int64_t bytes) const {
    if (bytes == 0) return;
    if (wire_memory_ != Memory::gpu) {
        std::memcpy(to, from, bytes);
        return;
    }
    gpu().transfer(to, from, bytes, stream_);
    gpu().wait_for_stream(stream_);
}

void Stage::combine(const CombinePlan& plan) const {
    if (plan.elements == 0) return;
    if (wire_memory_ != Memory::gpu) return combine_on_host(plan);
    gpu().combine(plan, stream_);
    gpu().wait_for_stream(stream_);
}

bool Stage::usable_as_wire(const TensorView& box) const {
    return is_dense(box) && box.on_gpu() == (wire_memory_ == Memory::gpu);
}

TensorView Stage::bounce_for(const TensorView& box) {
    if (!bounce_.data()) bounce_ = Scratch{Memory::gpu, ordinal_, slot_bytes_};
    return dense_like(box, bounce_.data(), box.device());
}

void Stage::load(const TensorView& box, const TensorView& wire, const StepBuffers& buffers) {
    if (box.on_gpu() == wire.on_gpu()) {
        // The GPU may still be reading the last result in these buffers.
        if (!box.on_gpu()) settle(buffers);
        return enqueue_copy(box, wire, stream_);
    }
    const TensorView packed = box.contiguous() ? box : bounce_for(box);
    if (!box.contiguous()) enqueue_copy(box, packed, stream_);
    gpu().transfer(wire.data(), packed.data(), wire.bytes(), stream_);
}

void Stage::store(const TensorView& wire, const TensorView& box) {
    if (box.on_gpu() == wire.on_gpu()) return enqueue_copy(wire, box, stream_);
    const TensorView packed = box.contiguous() ? box : bounce_for(box);
    gpu().transfer(packed.data(), wire.data(), wire.bytes(), stream_);
    if (!box.contiguous()) enqueue_copy(packed, box, stream_);
}

void Stage::mark(StepBuffers& buffers) {
    if (!device_) return;
    if (!buffers.event_) buffers.event_ = gpu().create_event();
    gpu().record(buffers.event_, stream_);
}

void Stage::settle(const StepBuffers& buffers) const {
    if (buffers.event_) gpu().wait_for_event(buffers.event_);
}

void copy(const TensorView& from, const TensorView& to, void* stream) {
    check_readable(from, "source");
    check_output(to, from.dtype(), from.shape(), from);
    if (from.elements() == 0 || same_elements(from, to)) return;
    if (may_overlap(from, to)) return copy(clone(from, stream), to, stream);
    if (from.on_gpu() != to.on_gpu()) return copy_through_the_host(from, to, stream);
    if (!to.on_gpu()) return enqueue_copy(from, to, stream);
    const DeviceScope device{to.device().device_id};
    enqueue_copy(from, to, stream);
    gpu().wait_for_stream(stream);
}

void copy_rows(const TensorView& from, std::span<const int64_t> from_rows, const TensorView& to,
               std::span<const int64_t> to_rows, void* stream) {
    const auto rows = static_cast<int64_t>(std::max(from_rows.size(), to_rows.size()));
    if (rows == 0 || from.elements() == 0) return;
    CopyPlan plan = plan_copy(from, to, rows);
    if (!to.on_gpu()) {
        plan.from_rows = from_rows.empty() ? nullptr : from_rows.data();
        plan.to_rows = to_rows.empty() ? nullptr : to_rows.data();
        return copy_on_host(plan);
    }
    const DeviceScope device{to.device().device_id};
    const Scratch sources = upload(from_rows, to.device().device_id, stream);
    const Scratch targets = upload(to_rows, to.device().device_id, stream);
    plan.from_rows = reinterpret_cast<const int64_t*>(sources.data());
    plan.to_rows = reinterpret_cast<const int64_t*>(targets.data());
    gpu().copy(plan, stream);
    gpu().wait_for_stream(stream);
}

void fill(const TensorView& tensor, const void* element, void* stream) {
    if (tensor.elements() == 0) return;
    if (!tensor.on_gpu()) return copy(repeated_like(tensor, element, cpu), tensor);
    const DeviceScope device{tensor.device().device_id};
    const Scratch uploaded{Memory::gpu, tensor.device().device_id, size_of(tensor.dtype())};
    gpu().transfer(uploaded.data(), element, size_of(tensor.dtype()), stream);
    copy(repeated_like(tensor, uploaded.data(), tensor.device()), tensor, stream);
}

Tensor clone(const TensorView& tensor, void* stream) {
    Tensor result = Tensor::allocate(tensor.dtype(), tensor.shape(), tensor.device());
    copy(tensor, result, stream);
    return result;
}

}  // namespace lockstep::collectives
