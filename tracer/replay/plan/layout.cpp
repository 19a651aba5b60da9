#include "replay/plan/layout.hpp"

#include <algorithm>
#include <cstring>

#include "model/error.hpp"

namespace lockstep::replay {
namespace {

int64_t stepped(int64_t from, int64_t steps, int64_t step) {
    // Far enough from the limit that the difference of two results fits too.
    constexpr int64_t farthest = int64_t{1} << 61;
    if (__builtin_mul_overflow(steps, step, &step) || __builtin_add_overflow(from, step, &from) || from > farthest ||
        from < -farthest) {
        throw Error{"a recorded buffer spans more memory than any machine has, so the call cannot be replayed"};
    }
    return from;
}

Bounds hull(Bounds one, Bounds other) {
    if (one.extent == 0 || other.extent == 0) return one.extent == 0 ? other : one;
    const int64_t lower = std::min(one.lower, other.lower);
    return {lower, std::max(one.upper(), other.upper()) - lower};
}

// The array behind a buffer as one block in index order, if the call moves all of it as flat memory.
std::optional<Layout> indexed_view(const Buffer& buffer, const Layout& flat) {
    const Tensor* const array = buffer.tensor.get();
    if (array == nullptr || !array->raw_memory || array->strides.size() != array->shape.size()) return std::nullopt;
    if (!buffer.type || buffer.type->combiner != Combiner::basic || buffer.blocks) return std::nullopt;
    if (array->elements() != flat.signature().elements || array->elements() == 0) return std::nullopt;
    DatatypePtr view = buffer.type;
    for (size_t axis = array->shape.size(); axis-- > 0;) {
        view = make_datatype({.combiner = Combiner::vector,
                              .count = array->shape[axis],
                              .stride = stepped(0, array->strides[axis], buffer.type->signature.bytes),
                              .lengths = {1},
                              .children = {view}});
    }
    return Layout{{{1, view, 0}}};
}

Layout view_of(const Fingerprint& call, Side side, const Seat& seat, bool by_index) {
    Layout flat = layout_of(call, side, seat);
    const std::optional<Buffer>& buffer = buffer_of(call, side);
    if (!buffer || !(by_index || call.api == Api::corrected)) return flat;
    return indexed_view(*buffer, flat).value_or(flat);
}

}  // namespace

Signature Layout::signature() const {
    Signature whole;
    for (const Block& block : blocks) whole = whole.followed_by(block.signature());
    return whole;
}

std::vector<ElementRun> Layout::elements() const {
    std::vector<ElementRun> runs;
    const RunVisitor add = [&](int64_t, Dtype dtype, int64_t count) {
        if (runs.empty() || runs.back().dtype != dtype) runs.push_back({dtype, 0});
        runs.back().count += count;
    };
    for (const Block& block : blocks) {
        const Signature content = block.signature();
        if (content.dtype == Dtype::mixed) {
            lockstep::for_each_run(*block.type, block.count, add);
        } else if (content.elements > 0) {
            add(0, content.dtype, content.elements);
        }
    }
    return runs;
}

Bounds Layout::span() const {
    Bounds whole;
    for (const Block& block : blocks) {
        if (block.signature().bytes == 0) continue;
        for (const int64_t item : {int64_t{0}, block.count - 1}) {
            const int64_t start = stepped(block.offset, item, block.type->bounds.extent);
            const int64_t lower = stepped(start, 1, block.type->true_bounds.lower);
            whole = hull(whole, {lower, stepped(lower, 1, block.type->true_bounds.extent) - lower});
        }
    }
    return whole;
}

void Layout::for_each_run(const RunVisitor& visit) const {
    for (const Block& block : blocks) {
        if (block.count > 0) lockstep::for_each_run(*block.type, block.count, visit, block.offset);
    }
}

std::vector<std::byte> Layout::pack(const std::byte* memory) const {
    std::vector<std::byte> packed;
    packed.reserve(signature().bytes);
    for_each_run([&](int64_t offset, Dtype dtype, int64_t count) {
        packed.insert(packed.end(), memory + offset, memory + offset + count * info(dtype).bytes);
    });
    return packed;
}

void Layout::unpack(std::span<const std::byte> packed, std::byte* memory) const {
    for_each_run([&](int64_t offset, Dtype dtype, int64_t count) {
        const size_t bytes = std::min<size_t>(count * info(dtype).bytes, packed.size());
        std::copy_n(packed.data(), bytes, memory + offset);
        packed = packed.subspan(bytes);
    });
}

Layout layout_of(const Fingerprint& call, Side side, const Seat& seat) {
    Layout layout;
    const std::optional<Buffer>& buffer = buffer_of(call, side);
    if (!buffer) return layout;
    const bool displaced = buffer->blocks && !blocks_adjoin(call.op);
    int64_t next = 0;
    for (int32_t index = 0, blocks = block_count(call.op, side, seat); index < blocks; ++index) {
        const PeerBlock block = buffer->block_for(index);
        if (block.count <= 0 || !block.type) {
            layout.blocks.emplace_back();
            continue;
        }
        const int64_t extent = block.type->bounds.extent;
        const int64_t unit = info(call.op).blocks == Blocks::typed ? 1 : extent;
        layout.blocks.push_back({block.count, block.type, displaced ? stepped(0, block.displacement, unit) : next});
        next = stepped(next, block.count, extent);
    }
    return layout;
}

Traffic traffic_of(const Fingerprint& call, const Seat& seat, bool by_index) {
    const Flow flow = info(call.op).flow;
    Traffic traffic{view_of(call, Side::send, seat, by_index), view_of(call, Side::recv, seat, by_index)};
    if (flow == Flow::broadcast) {
        traffic.output_side = Side::send;
        if (role_of(call, seat) == Role::peer) std::swap(traffic.input, traffic.output);
    }
    if (!call.in_place || flow == Flow::broadcast || flow == Flow::scatter) return traffic;
    if (call.send && !call.recv && info(call.op).reduces()) {
        if (flow == Flow::reduce && role_of(call, seat) != Role::root) return traffic;
        traffic.output_side = Side::send;
        traffic.output = traffic.input;
        if (flow == Flow::reduce_scatter) {
            traffic.output.blocks = {layout_of(call, Side::send, seat).blocks[local_rank(seat)]};
            traffic.output.blocks[0].offset = 0;
        }
    } else if (call.recv && !call.send) {
        traffic.input_side = Side::recv;
        traffic.input = traffic.output = layout_of(call, Side::recv, seat);
        const auto own = static_cast<size_t>(local_rank(seat));
        if (flow != Flow::alltoall && own < traffic.output.blocks.size()) {
            traffic.input.blocks = {traffic.output.blocks[own]};
        }
    }
    return traffic;
}

Footprint footprint_of(const Fingerprint& call, Side side, const Seat& seat, bool by_index) {
    constexpr int64_t page = 4096;
    constexpr int64_t small_enough_to_fill = int64_t{1} << 24;
    const Layout flat = layout_of(call, side, seat);
    const Layout view = view_of(call, side, seat, by_index);
    const Bounds span = hull(flat.span(), view.span());
    if (span.extent <= small_enough_to_fill) return {span, span.extent};
    // Pages that no element lies in are never touched.
    int64_t touched = 0;
    for (const Block& block : view.blocks) {
        const Signature content = block.signature();
        const bool dense = block.count == 0 || block.type->dense;
        touched = dense ? stepped(touched + page, 1, content.bytes) : stepped(touched, content.elements, page);
    }
    return {span, touched < span.extent / 2 ? touched : span.extent};
}

}  // namespace lockstep::replay
