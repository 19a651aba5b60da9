#include "replay/planner/arguments.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <climits>

#include "model/back_ends.hpp"

namespace lockstep::replay {
namespace {

constexpr int64_t assumed_count = 16;

// A datatype with the same elements, packed apart from the alignment of a structure's members.
DatatypePtr compacted(const DatatypePtr& type) {
    if (!type || !type->derived()) return type;
    if (type->combiner != Combiner::structure) {
        const int64_t each = type->children[0]->signature.elements;
        return make_datatype({.combiner = Combiner::contiguous,
                              .count = each > 0 ? type->signature.elements / each : 0,
                              .children = {compacted(type->children[0])}});
    }
    constexpr int64_t alignment = 16;
    Datatype members{.combiner = Combiner::structure, .lengths = type->lengths};
    int64_t end = 0;
    for (size_t block = 0; block < type->children.size(); ++block) {
        const DatatypePtr child = compacted(type->children[block]);
        members.children.push_back(child);
        members.displacements.push_back(end);
        end += (Layout{{{type->lengths[block], child, 0}}}.span().upper() + alignment - 1) / alignment * alignment;
    }
    return make_datatype(members, Bounds{0, end});
}

bool holds_addresses(const PeerBlock& block) {
    constexpr int64_t beyond_any_array = int64_t{1} << 40;
    const auto far = [](int64_t offset) { return offset > beyond_any_array || offset < -beyond_any_array; };
    return far(block.displacement) || far(block.type->true_bounds.lower) ||
           far(block.type->true_bounds.extent - block.type->signature.bytes);
}

// MPI_BOTTOM comes with the recorded job's own addresses, and an opaque type with no layout at all.
void replace_unusable_layouts(Fingerprint& call, Side side, const Seat& seat, Draft& draft) {
    Buffer& buffer = *buffer_of(call, side);
    std::vector<PeerBlock> blocks;
    bool unusable = false;
    for (int32_t peer = 0; peer < (buffer.blocks ? block_count(call.op, side, seat) : 1); ++peer) {
        PeerBlock& block = blocks.emplace_back(buffer.block_for(peer));
        unusable = unusable || (block.type && (holds_addresses(block) || !block.type->layout_known));
    }
    if (!unusable) return;
    for (PeerBlock& block : blocks) block.type = compacted(block.type);
    set_blocks(call, side, blocks);
    draft.note("Datatypes with absolute addresses or an unrecorded layout were replaced by the same elements, packed.");
}

void fill_in_buffer(Fingerprint& call, Side side, const Seat& seat, Draft& draft) {
    Buffer& buffer = *buffer_of(call, side);
    const bool typed_blocks = info(call.op).blocks == Blocks::typed && buffer.blocks;
    const bool may_be_null =
        back_end_of(call).has_mpi_arguments && call.refusal == Refusal::none && buffer.count != unknown_count;
    if (buffer.type ? buffer.type->combiner == Combiner::basic && buffer.type->dtype == Dtype::unknown
                    : !typed_blocks && !may_be_null) {
        const bool known = buffer.dtype() != Dtype::unknown && buffer.dtype() != Dtype::mixed;
        buffer.type = basic_datatype(known ? buffer.dtype() : Dtype::float32);
        if (!known) draft.note("Where the trace has no dtype, float32 was used.");
    }
    // Python adds up the objects itself, and MPI has no arithmetic on bytes.
    if (call.object && info(call.op).reduces() && buffer.type && buffer.type->dtype == Dtype::byte) {
        buffer.type = basic_datatype(Dtype::uint8);
    }
    if (!buffer.blocks && buffer.count == unknown_count) {
        const int32_t blocks = std::max(block_count(call.op, side, seat), 1);
        buffer.count = buffer.tensor ? buffer.tensor->elements() / blocks : assumed_count;
        if (!buffer.tensor) draft.note(fmt::format("Where the trace has no count, {} was used.", assumed_count));
    }
    if (call.refusal == Refusal::count_overflow && !buffer.blocks && buffer.count > INT_MAX) {
        if (!buffer.tensor) buffer.tensor = std::make_shared<const Tensor>(Tensor{.shape = {buffer.count}});
        buffer.count = static_cast<int32_t>(buffer.count);
        draft.note("A count that the binding refused was cut to 32 bits, as a C program would pass it.");
    }
    if (has_count_vector(call.op, side) != (buffer.blocks != nullptr)) {
        set_blocks(call, side, std::vector(std::max(block_count(call.op, side, seat), 1), buffer.block_for(0)));
    }
    replace_unusable_layouts(call, side, seat, draft);
}

void substitute_operation(Fingerprint& call, Draft& draft) {
    const Op recorded = call.op;
    if (call.op == Op::comm_create_from_group) call.op = Op::comm_create_group;
    if (call.op == Op::dist_graph_create) call.op = Op::dist_graph_create_adjacent;
    if (call.op != recorded) {
        draft.note(
            fmt::format("{} was replayed as {}, with the same result.", info(recorded).name, info(call.op).name));
    }
    if (!is_replayable(call.op)) {
        draft.note(fmt::format("A Barrier stands in for {}, which cannot be replayed.", info(call.op).name));
        call = {.op = Op::barrier};
    }
}

void note_substitutions(const Fingerprint& call, Draft& draft) {
    if (call.reduce_op == ReduceOp::user) {
        draft.note("A user-defined operation was replaced by one that takes the maximum of each element.");
    }
    if (call.overlaps_pending) draft.note("A call that shared memory with a pending one got buffers of its own.");
}

// Adds the datatype's axes to the array, with strides in bytes. False if its elements form no regular grid.
bool add_axes(const Datatype& type, int64_t count, Tensor& array) {
    const auto add = [&](int64_t length, int64_t stride) {
        if (length == 1) return;
        array.shape.push_back(length);
        array.strides.push_back(stride);
    };
    add(count, type.bounds.extent);
    switch (type.combiner) {
        case Combiner::basic: return true;
        case Combiner::duplicate:
        case Combiner::contiguous: return add_axes(*type.children[0], type.count, array);
        case Combiner::vector: add(type.count, type.stride); return add_axes(*type.children[0], type.lengths[0], array);
        default: return false;
    }
}

Tensor array_behind(const Buffer& buffer, int64_t elements) {
    if (!buffer.type->derived() && buffer.tensor && buffer.tensor->elements() == elements) {
        return {.shape = buffer.tensor->shape, .strides = buffer.tensor->strides};
    }
    Tensor array;
    const int64_t size = info(buffer.type->dtype).bytes;
    const bool regular = !buffer.type->dense && add_axes(*buffer.type, buffer.count, array) &&
                         std::ranges::all_of(array.strides, [&](int64_t stride) { return stride % size == 0; });
    if (!regular) return {.shape = {elements}};
    for (int64_t& stride : array.strides) stride /= size;
    return array;
}

// Changes the buffers as a repair does: they no longer overlap, and a reduction's are packed.
void stage_as_repaired(Fingerprint& call) {
    call.aliased = false;
    for (const Side side : {Side::send, Side::recv}) {
        std::optional<Buffer>& buffer = buffer_of(call, side);
        if (!buffer || !info(call.op).reduces() || !buffer->type || !buffer->type->derived()) continue;
        if (info(call.op).blocks != Blocks::equal || buffer->count < 0 || buffer->type->dtype == Dtype::mixed) continue;
        buffer = Buffer{.count = buffer->type->signature.times(buffer->count).elements,
                        .type = basic_datatype(buffer->type->dtype),
                        .device = buffer->device};
    }
}

}  // namespace

bool is_replayable(Op op) {
    const bool makes_comm = op >= Op::comm_dup && op <= Op::dist_graph_create_adjacent;
    return info(op).family == Family::data || makes_comm || op == Op::intercomm_merge || op == Op::comm_free;
}

void set_blocks(Fingerprint& call, Side side, std::span<const PeerBlock> blocks) {
    Buffer& buffer = *buffer_of(call, side);
    const bool typed = info(call.op).blocks == Blocks::typed;
    const auto example = std::ranges::find_if(blocks, [](const PeerBlock& block) { return block.count != 0; });
    if (example != blocks.end()) buffer.type = example->type;
    if (!has_count_vector(call.op, side)) {
        buffer.blocks = nullptr;
        buffer.count = blocks.empty() ? 0 : blocks[0].count;
        return;
    }
    PeerBlocks vector;
    int64_t end = 0;
    for (const PeerBlock& block : blocks) {
        vector.append({block.count, end, typed ? block.type : nullptr});
        if (block.count <= 0 || !block.type) continue;
        const int64_t bytes = Layout{{{block.count, block.type, 0}}}.span().upper();
        end += typed ? bytes : block.count;
    }
    if (typed) buffer.type = nullptr;
    buffer.count = unknown_count;
    buffer.blocks = std::make_shared<const PeerBlocks>(std::move(vector));
}

void fit_sides(Fingerprint& call, const Seat& seat) {
    const Sides wanted = significant_sides(call.op, role_of(call, seat), call.in_place);
    const Buffer model = call.primary() != nullptr ? *call.primary() : Buffer{.type = basic_datatype(Dtype::byte)};
    for (const Side side : {Side::send, Side::recv}) {
        std::optional<Buffer>& buffer = buffer_of(call, side);
        if (!(side == Side::send ? wanted.send : wanted.recv)) {
            buffer.reset();
            continue;
        }
        // A reduction has one count and one datatype for both buffers.
        if (buffer && !(info(call.op).reduces() && side == Side::recv)) continue;
        PeerBlock block = model.block_for(local_rank(seat));
        if (block.count == unknown_count) block.count = 0;
        if (!buffer) {
            const bool same_shape = per_peer(call.op, Side::send) == per_peer(call.op, Side::recv);
            buffer = Buffer{.type = model.type, .tensor = same_shape ? model.tensor : nullptr, .device = model.device};
        }
        set_blocks(call, side, std::vector(std::max(block_count(call.op, side, seat), 1), block));
    }
}

Fingerprint with_count_vectors(Fingerprint call, const Seat& seat) {
    if (info(call.op).blocks != Blocks::equal) return call;
    for (const CollectiveInfo& other : collective_table) {
        if (other.flow != info(call.op).flow || other.blocks != Blocks::counted) continue;
        call.op = other.op;
        for (const Side side : {Side::send, Side::recv}) {
            const std::optional<Buffer>& buffer = buffer_of(call, side);
            if (buffer) set_blocks(call, side, std::vector(block_count(call.op, side, seat), buffer->block_for(0)));
        }
    }
    return call;
}

bool has_corrected_form(const Fingerprint& call, const Seat& seat) {
    const Buffer* const buffer = call.primary();
    if (buffer == nullptr || !buffer->type || buffer->count < 0 || seat.inter()) return false;
    if (call.form != Form::blocking && call.form != Form::nonblocking) return false;
    constexpr Dtype missing[] = {Dtype::unknown,  Dtype::int128,    Dtype::float8_e4m3, Dtype::float8_e5m2,
                                 Dtype::float128, Dtype::complex32, Dtype::complex256,  Dtype::mixed};
    if (std::ranges::count(missing, buffer->type->dtype) > 0) return false;
    const bool arithmetic = call.reduce_op >= ReduceOp::sum && call.reduce_op <= ReduceOp::mean;
    return call.op == Op::bcast || ((call.op == Op::allreduce || call.op == Op::reduce) && arithmetic);
}

Fingerprint corrected_form(Fingerprint call) {
    call.api = Api::corrected;
    call.form = Form::blocking;
    for (const Side side : {Side::send, Side::recv}) {
        std::optional<Buffer>& buffer = buffer_of(call, side);
        if (!buffer) continue;
        const int64_t elements = buffer->type->signature.times(buffer->count).elements;
        Tensor array = array_behind(*buffer, elements);
        array.raw_memory = true;
        buffer = Buffer{.count = elements,
                        .type = basic_datatype(buffer->type->dtype),
                        .tensor = std::make_shared<const Tensor>(std::move(array)),
                        .device = buffer->device};
    }
    return call;
}

Fingerprint runnable(Fingerprint call, const Seat& seat, Draft& draft) {
    substitute_operation(call, draft);
    const CollectiveInfo& op = info(call.op);
    if (op.rooted() && call.root == no_root) {
        call.root = 0;
        draft.note("Where the trace has no root, rank 0 was used.");
    }
    if (op.reduces() && call.reduce_op == ReduceOp::none) {
        call.reduce_op = ReduceOp::sum;
        if (!seat.inter()) draft.note("Where the trace has no reduction operation, sum was used.");
    }
    const bool away_from_root = op.in_place == InPlace::at_root && role_of(call, seat) != Role::root;
    if (op.flow == Flow::broadcast || (!back_end_of(call).has_mpi_arguments && away_from_root)) call.in_place = false;
    // Other libraries allow what MPI calls aliasing.
    if (!back_end_of(call).has_mpi_arguments) call.aliased = false;
    const Sides wanted = significant_sides(call.op, role_of(call, seat), call.in_place);
    if (call.primary() == nullptr && (wanted.send || wanted.recv)) call.send.emplace();
    if (op.flow == Flow::reduce_scatter && !call.send) std::swap(call.send, call.recv);
    for (const Side side : {Side::send, Side::recv}) {
        if (buffer_of(call, side)) fill_in_buffer(call, side, seat, draft);
    }
    fit_sides(call, seat);
    if (call.refusal == Refusal::invalid_argument) {
        draft.note("A call that mpi4py refused goes straight to MPI here, which may accept it.");
    }
    if (!call.repair.empty()) stage_as_repaired(call);
    if (call.api == Api::corrected || !call.repair.empty()) {
        call.api = Api::mpi;
        if (has_corrected_form(call, seat)) call = corrected_form(std::move(call));
    }
    note_substitutions(call, draft);
    call.repair.clear();
    call.overlaps_pending = false;
    return call;
}

}  // namespace lockstep::replay
