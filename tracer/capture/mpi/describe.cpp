#include "capture/mpi/describe.hpp"

#include <algorithm>

#include "capture/mpi/datatypes.hpp"
#include "capture/mpi/flaws.hpp"
#include "capture/mpi/hook_table.hpp"
#include "rules/geometry.hpp"

namespace lockstep::capture {
namespace {

// How many blocks one side of a call has. Those of MPI_PROC_NULL neighbours move nothing.
struct SideShape {
    bool per_peer = false;
    int32_t count = 0;
    const std::vector<int32_t>* neighbors = nullptr;

    [[nodiscard]] bool moves_data(int32_t index) const {
        return neighbors == nullptr || (*neighbors)[index] != unknown_rank;
    }
    [[nodiscard]] bool any_moves_data() const {
        if (neighbors == nullptr) return true;
        return std::ranges::any_of(*neighbors, [](int32_t neighbor) { return neighbor != unknown_rank; });
    }
};

SideShape shape_of_side(Op op, lockstep::Side side, const MpiComm* comm) {
    if (comm == nullptr) return {.per_peer = per_peer(op, side)};
    const Seat seat = comm->seat();
    return {per_peer(op, side), block_count(op, side, seat), neighbors_of(op, side, seat)};
}

int32_t recorded_root(int root, const MpiComm* comm) {
    // The constants are small negative numbers, and anywhere else just a wrong rank.
    if (comm == nullptr || !comm->members->two_groups()) return root;
    return root == MPI_ROOT ? root_is_here : root == MPI_PROC_NULL ? root_is_groupmate : root;
}

// Null if the program passed no arrays, which MPI will refuse.
std::shared_ptr<const PeerBlocks> read_blocks(const CollectiveInfo& row, const Side& side, const SideShape& shape) {
    const bool typed = row.blocks == Blocks::typed;
    const bool displaced = !blocks_adjoin(row.op);
    const bool lacks_array = side.counts.data() == nullptr || (displaced && side.displacements.data() == nullptr) ||
                             (typed && side.types == nullptr);
    if (shape.count > 0 && lacks_array) return nullptr;
    auto blocks = std::make_shared<PeerBlocks>();
    for (int32_t index = 0; index < shape.count; ++index) {
        PeerBlock block{.count = shape.moves_data(index) ? side.counts[index] : 0};
        if (block.count != 0 && displaced) block.displacement = side.displacements[index];
        if (block.count != 0 && typed) block.type = find_datatype(side.types[index]);
        blocks->append(std::move(block));
    }
    return blocks;
}

Buffer read_buffer(const CollectiveInfo& row, const Side& side, const SideShape& shape, const MpiComm* comm) {
    Buffer buffer;
    if (row.blocks != Blocks::typed) buffer.type = find_datatype(side.type);
    if (!shape.per_peer || row.blocks == Blocks::equal) {
        buffer.count = side.count;
    } else if (comm != nullptr) {
        buffer.blocks = read_blocks(row, side, shape);
    }
    return buffer;
}

// Whether data is to move with a datatype that is neither valid nor MPI_DATATYPE_NULL.
bool has_bad_type(const std::optional<Buffer>& buffer, const Side& side) {
    if (!buffer || buffer->type || buffer->total_count().value_or(0) == 0) return false;
    if (side.types == nullptr) return side.type != MPI_DATATYPE_NULL;
    return std::ranges::any_of(buffer->blocks->runs(), [&](const BlockRun& run) {
        return run.first.count != 0 && !run.first.type && side.types[run.first_peer] != MPI_DATATYPE_NULL;
    });
}

// MPI_BOTTOM is null too, but its types hold absolute addresses.
bool is_relative(const DatatypePtr& type) {
    constexpr int64_t lowest_mapped_address = 65536;
    return type && type->layout_known && type->signature.bytes > 0 && type->true_bounds.lower < lowest_mapped_address;
}

// Adds what depends on where the buffer lies, and returns what CUDA said, if it was asked.
Device locate(Buffer& buffer, const void* address, const Array* array, bool touched, const Thread& thread) {
    touched = touched && buffer.total_count().value_or(0) != 0;
    buffer.null_address = address == nullptr && touched && is_relative(buffer.type);
    if (array != nullptr) {
        buffer.tensor = array->tensor;
        buffer.device = array->device;
    } else if (const Tensor* annotated = thread.has_annotated_arrays ? host->annotated_array(address) : nullptr) {
        auto tensor = std::make_shared<Tensor>(*annotated);
        // A type with gaps is there to follow the strides.
        tensor->raw_memory = buffer.type && buffer.type->dense;
        buffer.tensor = std::move(tensor);
    }
    if (buffer.device.memory != Memory::unknown) return {};
    if (touched && address != nullptr && address != MPI_IN_PLACE) return buffer.device = host->device_of(address);
    if (!host->cuda_loaded()) buffer.device = {Memory::host};
    return {};
}

// Of a w call, whose blocks have types of their own: the first block without gaps.
Bounds first_solid_block(const PeerBlocks& blocks) {
    for (const BlockRun& run : blocks.runs()) {
        const PeerBlock& block = run.first;
        Bounds solid{block.displacement};
        if (block.count > 0 && block.type && block.type->dense &&
            !__builtin_mul_overflow(block.count, block.type->bounds.extent, &solid.extent))
            return solid;
    }
    return {};
}

Bounds solid_bytes(const Access& access) {
    const Buffer& buffer = *access.buffer;
    if (!buffer.type && buffer.blocks) return first_solid_block(*buffer.blocks);
    if (!buffer.type || !buffer.type->dense) return {};
    int64_t first = 0;
    int64_t items = 0;
    if (!buffer.blocks) {
        if (__builtin_mul_overflow(buffer.count, std::max(access.peers, 1), &items)) return {};
    } else {
        // From the first block, for as long as the next one adjoins.
        for (const BlockRun& run : buffer.blocks->runs()) {
            if (run.first.count == 0) continue;
            if (items == 0) first = run.first.displacement;
            if (run.first.count < 0 || (!access.blocks_adjoin && run.first.displacement != first + items)) break;
            const bool packed = access.blocks_adjoin || run.peers == 1 || run.displacement_step == run.first.count;
            items += run.first.count * (packed ? run.peers : 1);
            if (!packed) break;
        }
    }
    Bounds solid;
    const int64_t extent = buffer.type->bounds.extent;
    const bool overflows =
        __builtin_mul_overflow(first, extent, &solid.lower) || __builtin_mul_overflow(items, extent, &solid.extent);
    return overflows || items < 0 ? Bounds{} : solid;
}

Access whole(const std::optional<Buffer>& buffer, bool in_recv_buffer, const SideShape& shape) {
    if (!buffer || buffer->null_address || !shape.any_moves_data()) return {};
    Access access{.buffer = buffer, .in_recv_buffer = in_recv_buffer, .peers = shape.per_peer ? shape.count : 0};
    // MPI goes by the datatype, whatever the array's strides are.
    access.buffer->tensor = nullptr;
    return access;
}

// The part of a side with a block per peer that belongs to this rank.
Access own_block(Access access, int32_t rank, bool displaced) {
    if (!access.buffer || !access.buffer->type) return {};
    Buffer& buffer = *access.buffer;
    const PeerBlock block = buffer.block_for(rank);
    const uint64_t items = buffer.blocks ? block.displacement : static_cast<uint64_t>(block.count) * rank;
    if (displaced) access.offset = static_cast<int64_t>(items * buffer.type->bounds.extent);
    buffer.count = block.count;
    buffer.blocks = nullptr;
    access.peers = 0;
    return access;
}

void find_accesses(Description& result, Role role, const SideShape& sent, const SideShape& received, int32_t rank) {
    const Fingerprint& call = result.call;
    const CollectiveInfo& row = info(call.op);
    Access& input = result.input;
    Access& output = result.output;
    input = whole(call.send, call.in_place && row.reduces(), sent);
    output = whole(call.recv, true, received);
    if (row.flow == Flow::broadcast && role == Role::peer) std::swap(input, output);
    if (call.in_place) {
        if (row.flow == Flow::gather || row.flow == Flow::allgather) input = own_block(output, rank, true);
        if (row.flow == Flow::alltoall) input = output;
        if (row.reduces()) output = row.flow == Flow::reduce_scatter ? own_block(input, rank, false) : input;
    }
    if (call.op == Op::exscan && rank == 0) output = {};
    input.blocks_adjoin = blocks_adjoin(call.op);
    if (row.between_neighbors()) return;
    if (input.buffer) input.solid = solid_bytes(input);
    if (output.buffer) output.solid = solid_bytes(output);
}

}  // namespace

bool Description::has_same_items() const {
    return input.buffer->type && input.buffer->type == output.buffer->type && input.buffer->type->signature.bytes > 0 &&
           input.buffer->count > 0 && output.buffer->count > 0 && !info(call.op).between_neighbors();
}

Buffer describe_message(const void* address, int64_t count, MPI_Datatype type, const Array* array, bool with_device) {
    Buffer buffer{.count = count, .type = find_datatype(type)};
    locate(buffer, address, array, with_device || address == nullptr, Thread{});
    return buffer;
}

Description describe(Op op, Form form, const Arguments& arguments, const MpiComm* comm, const Thread& thread) {
    const CollectiveInfo& row = info(op);
    Description result{.call = {.op = op, .form = form}};
    Fingerprint& call = result.call;
    if (comm == nullptr) call.flaw = flaw_of_unknown(arguments.comm);
    if (row.rooted()) call.root = recorded_root(arguments.root, comm);
    const Role role = comm != nullptr ? role_of(call, comm->seat()) : Role::peer;
    if (row.reduces()) call.reduce_op = reduce_op_of(arguments.op);

    const Sides usual = significant_sides(op, role, false);
    const bool in_place_receives = in_place_side(op) == lockstep::Side::recv;
    call.in_place = in_place_receives ? usual.recv && arguments.recv.address == MPI_IN_PLACE
                                      : usual.send && arguments.send.address == MPI_IN_PLACE;
    // MPI_IN_PLACE where it is not allowed leaves no telling which arguments are meant.
    const bool misplaced = call.in_place && (row.in_place == InPlace::never || (row.rooted() && role != Role::root));
    if (misplaced && !row.reduces()) return result;

    const Sides sides = significant_sides(op, role, call.in_place);
    const SideShape sent = shape_of_side(op, lockstep::Side::send, comm);
    const SideShape received = shape_of_side(op, lockstep::Side::recv, comm);
    const int32_t rank = comm != nullptr ? local_rank(comm->seat()) : 0;
    const OuterCall arrays = thread.composite_depth == 0 ? thread.outer : OuterCall{};
    if (sides.send) {
        const bool moved = call.in_place && row.reduces();
        call.send = read_buffer(row, arguments.send, sent, comm);
        (moved ? result.at_recv : result.at_send) = locate(
            *call.send, (moved ? arguments.recv : arguments.send).address,
            moved && arrays.recv != nullptr ? arrays.recv : arrays.send, sent.any_moves_data() && !misplaced, thread);
    }
    if (sides.recv) {
        call.recv = read_buffer(row, arguments.recv, received, comm);
        if (op == Op::reduce_scatter) call.recv->count = call.send->block_for(rank).count;
        const bool touched = received.any_moves_data() && (op != Op::exscan || rank != 0);
        result.at_recv = locate(*call.recv, arguments.recv.address, arrays.recv, touched, thread);
    }
    if (has_bad_type(call.send, arguments.send) || has_bad_type(call.recv, arguments.recv))
        call.flaw = bad_handle("a datatype");
    // MPI_IN_PLACE as the other buffer is no address either.
    const bool bad_address = in_place_receives ? sides.send && arguments.send.address == MPI_IN_PLACE
                                               : sides.recv && arguments.recv.address == MPI_IN_PLACE;
    if (comm == nullptr || misplaced || bad_address) return result;
    find_accesses(result, role, sent, received, rank);
    call.aliased = result.aliased_at({arguments.send.address, arguments.recv.address});
    return result;
}

}  // namespace lockstep::capture
