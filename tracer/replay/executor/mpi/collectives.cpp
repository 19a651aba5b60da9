#include "replay/executor/mpi/collectives.hpp"

#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

#include <algorithm>

#include "replay/executor/mpi/types.hpp"

// The blocking, nonblocking and persistent functions of an operation.
#if MPI_VERSION >= 4
#define FORMS(name, nonblocking_name) MPI_##name##_c, MPI_##nonblocking_name##_c, MPI_##name##_init_c
#define BARRIER_FORMS MPI_Barrier, MPI_Ibarrier, MPI_Barrier_init
#elif defined(OMPI_HAVE_MPI_EXT_PCOLLREQ)
#define FORMS(name, nonblocking_name) MPI_##name, MPI_##nonblocking_name, MPIX_##name##_init
#define BARRIER_FORMS FORMS(Barrier, Ibarrier)
#else
#define FORMS(name, nonblocking_name) \
    MPI_##name, MPI_##nonblocking_name, [](auto...) { return MPI_ERR_UNSUPPORTED_OPERATION; }
#define BARRIER_FORMS FORMS(Barrier, Ibarrier)
#endif

namespace lockstep::replay {
namespace {

Count as_count(int64_t value) { return sizeof(Count) == sizeof value ? static_cast<Count>(value) : as_int(value); }

MpiSide side_of(const Fingerprint& call, Side side, const Seat& seat, void* address) {
    // MPICH refuses a null address even for some buffers that mean nothing.
    static std::max_align_t unused[2];
    const std::optional<Buffer>& buffer = buffer_of(call, side);
    MpiSide result{.address = buffer ? address : &unused[static_cast<size_t>(side)]};
    if (buffer) result.type = mpi_type(buffer->type);
    if (buffer && !buffer->blocks) result.count = as_count(buffer->count);
    if (info(call.op).blocks == Blocks::equal) return result;
    // Also for a side that means nothing here, and for a rank without neighbours: some libraries look at it anyway.
    for (int32_t peer = 0; peer < std::max(block_count(call.op, side, seat), 1); ++peer) {
        const PeerBlock block = buffer && buffer->blocks ? buffer->block_for(peer) : PeerBlock{};
        result.counts.push_back(as_count(block.count));
        result.wide_displacements.push_back(block.displacement);
        result.displacements.push_back(call.op == Op::neighbor_alltoallw ? 0 : as_count(block.displacement));
        result.types.push_back(block.count == 0 ? MPI_BYTE : mpi_type(block.type));
    }
    return result;
}

}  // namespace

MpiCollective::MpiCollective(const Plan& plan, Step step, Addresses addresses) {
    const Collective& collective = plan.collectives[step.collective];
    const Fingerprint& call = plan.arguments[plan.call_of(step).passed];
    const Seat seat = plan.comms[collective.comm].seat(static_cast<int32_t>(step.call));
    op_ = call.op;
    form_ = call.form;
    root_ = call.root == root_is_here ? MPI_ROOT : call.root == root_is_groupmate ? MPI_PROC_NULL : call.root;
    send_ = side_of(call, Side::send, seat, addresses.send);
    recv_ = side_of(call, Side::recv, seat, addresses.recv);

    if (info(op_).reduces()) {
        // A reduction has one count, datatype and operation, which MPI checks even at ranks that take no part.
        const auto with_data = std::ranges::find_if(collective.calls, [&](const Call& each) {
            return each.happens() && plan.arguments[each.passed].primary() != nullptr;
        });
        const Fingerprint& model =
            call.primary() != nullptr || with_data == collective.calls.end() ? call : plan.arguments[with_data->passed];
        if (!call.send) send_ = side_of(model, model.send ? Side::send : Side::recv, seat, send_.address);
        reduce_op_ = mpi_op(model);
    }
    if (!call.in_place) return;
    if (info(op_).reduces()) recv_.address = send_.address;
    (info(op_).flow == Flow::scatter ? recv_ : send_).address = MPI_IN_PLACE;
}

int MpiCollective::issue(MPI_Comm comm, MPI_Request* request) const {
    const auto call = [&](auto blocking, auto nonblocking, auto persistent, auto... arguments) -> int {
        if (form_ == Form::blocking) return blocking(arguments..., comm);
        if (form_ == Form::nonblocking) return nonblocking(arguments..., comm, request);
        return persistent(arguments..., comm, MPI_INFO_NULL, request);
    };
    const auto& [in, in_count, in_type, in_counts, in_places, in_bytes, in_types] = send_;
    const auto& [out, out_count, out_type, out_counts, out_places, out_bytes, out_types] = recv_;
    switch (op_) {
        case Op::bcast: return call(FORMS(Bcast, Ibcast), in, in_count, in_type, root_);
        case Op::gather: return call(FORMS(Gather, Igather), in, in_count, in_type, out, out_count, out_type, root_);
        case Op::gatherv:
            return call(FORMS(Gatherv, Igatherv), in, in_count, in_type, out, out_counts.data(), out_places.data(),
                        out_type, root_);
        case Op::scatter: return call(FORMS(Scatter, Iscatter), in, in_count, in_type, out, out_count, out_type, root_);
        case Op::scatterv:
            return call(FORMS(Scatterv, Iscatterv), in, in_counts.data(), in_places.data(), in_type, out, out_count,
                        out_type, root_);
        case Op::allgather: return call(FORMS(Allgather, Iallgather), in, in_count, in_type, out, out_count, out_type);
        case Op::allgatherv:
            return call(FORMS(Allgatherv, Iallgatherv), in, in_count, in_type, out, out_counts.data(),
                        out_places.data(), out_type);
        case Op::alltoall: return call(FORMS(Alltoall, Ialltoall), in, in_count, in_type, out, out_count, out_type);
        case Op::alltoallv:
            return call(FORMS(Alltoallv, Ialltoallv), in, in_counts.data(), in_places.data(), in_type, out,
                        out_counts.data(), out_places.data(), out_type);
        case Op::alltoallw:
            return call(FORMS(Alltoallw, Ialltoallw), in, in_counts.data(), in_places.data(), in_types.data(), out,
                        out_counts.data(), out_places.data(), out_types.data());
        case Op::reduce: return call(FORMS(Reduce, Ireduce), in, out, in_count, in_type, reduce_op_, root_);
        case Op::allreduce: return call(FORMS(Allreduce, Iallreduce), in, out, in_count, in_type, reduce_op_);
        case Op::reduce_scatter:
            return call(FORMS(Reduce_scatter, Ireduce_scatter), in, out, in_counts.data(), in_type, reduce_op_);
        case Op::reduce_scatter_block:
            return call(FORMS(Reduce_scatter_block, Ireduce_scatter_block), in, out, in_count, in_type, reduce_op_);
        case Op::scan: return call(FORMS(Scan, Iscan), in, out, in_count, in_type, reduce_op_);
        case Op::exscan: return call(FORMS(Exscan, Iexscan), in, out, in_count, in_type, reduce_op_);
        case Op::neighbor_allgather:
            return call(FORMS(Neighbor_allgather, Ineighbor_allgather), in, in_count, in_type, out, out_count,
                        out_type);
        case Op::neighbor_allgatherv:
            return call(FORMS(Neighbor_allgatherv, Ineighbor_allgatherv), in, in_count, in_type, out, out_counts.data(),
                        out_places.data(), out_type);
        case Op::neighbor_alltoall:
            return call(FORMS(Neighbor_alltoall, Ineighbor_alltoall), in, in_count, in_type, out, out_count, out_type);
        case Op::neighbor_alltoallv:
            return call(FORMS(Neighbor_alltoallv, Ineighbor_alltoallv), in, in_counts.data(), in_places.data(), in_type,
                        out, out_counts.data(), out_places.data(), out_type);
        case Op::neighbor_alltoallw:
            return call(FORMS(Neighbor_alltoallw, Ineighbor_alltoallw), in, in_counts.data(), in_bytes.data(),
                        in_types.data(), out, out_counts.data(), out_bytes.data(), out_types.data());
        default: return call(BARRIER_FORMS);
    }
}

}  // namespace lockstep::replay
