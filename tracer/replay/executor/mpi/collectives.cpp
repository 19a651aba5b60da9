#include "replay/executor/mpi/collectives.hpp"

#include <dlfcn.h>

#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

#include <algorithm>
#include <tuple>

#include "model/error.hpp"
#include "replay/executor/mpi/types.hpp"

// The blocking, nonblocking and persistent functions of an operation.
#if MPI_VERSION >= 4
#define SIZED(name) pick<large>(MPI_##name, MPI_##name##_c)
#define FORMS(name, nonblocking_name) SIZED(name), SIZED(nonblocking_name), SIZED(name##_init)
#define BARRIER_FORMS MPI_Barrier, MPI_Ibarrier, MPI_Barrier_init
#elif OMPI_MAJOR_VERSION >= 5
#define FORMS(name, nonblocking_name) MPI_##name, MPI_##nonblocking_name, MPI_##name##_init
#define BARRIER_FORMS FORMS(Barrier, Ibarrier)
#elif defined(OMPI_HAVE_MPI_EXT_PCOLLREQ)
#define FORMS(name, nonblocking_name)   \
    MPI_##name, MPI_##nonblocking_name, \
        [](auto... arguments) { return extension<decltype(MPIX_##name##_init)>(#name "_init")(arguments...); }
#define BARRIER_FORMS FORMS(Barrier, Ibarrier)
#else
#define FORMS(name, nonblocking_name) \
    MPI_##name, MPI_##nonblocking_name, [](auto...) { return MPI_ERR_UNSUPPORTED_OPERATION; }
#define BARRIER_FORMS FORMS(Barrier, Ibarrier)
#endif

namespace lockstep::replay {
namespace {

// What Open MPI 4 has as an extension has its standard name in Open MPI 5, on which the same program runs.
template <typename Function>
Function* extension(const std::string& name) {
    for (const char* prefix : {"MPI_", "MPIX_"}) {
        if (void* found = dlsym(RTLD_DEFAULT, (prefix + name).c_str())) return reinterpret_cast<Function*>(found);
    }
    throw Error{"this MPI has no MPI_" + name};
}

template <bool large>
auto pick(auto classic, auto for_large_counts) {
    if constexpr (large) {
        return for_large_counts;
    } else {
        return classic;
    }
}

template <typename Wide>
void append(Numbers<Wide>& numbers, int64_t value) {
    numbers.narrow.push_back(static_cast<int>(value));
    numbers.wide.push_back(value);
}

// A side's arguments in the width that the chosen functions take.
template <bool large>
auto arguments_of(const MpiSide& side) {
    return std::tuple{side.address,
                      pick<large>(static_cast<int>(side.count), MPI_Count{side.count}),
                      side.type,
                      pick<large>(side.counts.narrow.data(), side.counts.wide.data()),
                      pick<large>(side.displacements.narrow.data(), side.displacements.wide.data()),
                      side.displacements.wide.data(),
                      side.types.data()};
}

bool needs_large_counts(Op op, const MpiSide& side) {
    return side.count != static_cast<int>(side.count) || !std::ranges::equal(side.counts.narrow, side.counts.wide) ||
           (op != Op::neighbor_alltoallw && !std::ranges::equal(side.displacements.narrow, side.displacements.wide));
}

MpiSide side_of(const Fingerprint& call, Side side, const Seat& seat, void* address) {
    // MPICH refuses a null address even for some buffers that mean nothing.
    static std::max_align_t unused[2];
    const std::optional<Buffer>& buffer = buffer_of(call, side);
    MpiSide result{.address = buffer ? address : &unused[static_cast<size_t>(side)]};
    if (buffer) result.type = mpi_type(buffer->type);
    if (buffer && !buffer->blocks) result.count = buffer->count;
    if (info(call.op).blocks == Blocks::equal) return result;
    // The arrays get at least one entry, even for an insignificant side or a rank without neighbours, since some
    // libraries read them anyway.
    for (int32_t peer = 0; peer < std::max(block_count(call.op, side, seat), 1); ++peer) {
        const PeerBlock block = buffer && buffer->blocks ? buffer->block_for(peer) : PeerBlock{};
        append(result.counts, block.count);
        append(result.displacements, block.displacement);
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

    // MPI looks at a reduction's arguments even at ranks that take no part, and Open MPI skips a broadcast of count 0
    // at one rank alone. So such ranks pass what the others do.
    const auto sender = std::ranges::find_if(
        collective.calls, [&](const Call& each) { return each.happens() && plan.arguments[each.passed].send; });
    const Fingerprint& model =
        call.primary() != nullptr || sender == collective.calls.end() ? call : plan.arguments[sender->passed];
    if (!call.send && (info(op_).reduces() || op_ == Op::bcast)) {
        send_ = side_of(model, model.send ? Side::send : Side::recv, seat, send_.address);
    }
    if (info(op_).reduces()) reduce_op_ = mpi_op(model);
    if (!call.in_place) return;
    if (info(op_).reduces()) recv_.address = send_.address;
    (in_place_side(op_) == Side::recv ? recv_ : send_).address = MPI_IN_PLACE;
}

// Most programs call the classic functions, and some of a library's faults lie only in those.
int MpiCollective::issue(MPI_Comm comm, MPI_Request* request) const {
    if (!needs_large_counts(op_, send_) && !needs_large_counts(op_, recv_)) {
        return issue_with_counts<false>(comm, request);
    }
#if MPI_VERSION >= 4
    return issue_with_counts<true>(comm, request);
#else
    throw Error{"this MPI takes no count of over 32 bits; try the other with --mpi, or --fixed"};
#endif
}

template <Op op, bool large>
int MpiCollective::issue_as(MPI_Comm comm, MPI_Request* request) const {
    const auto call = [&](auto blocking, auto nonblocking, auto persistent, auto... arguments) -> int {
        if (form_ == Form::blocking) return blocking(arguments..., comm);
        if (form_ == Form::nonblocking) return nonblocking(arguments..., comm, request);
        return persistent(arguments..., comm, MPI_INFO_NULL, request);
    };
    [[maybe_unused]] const auto [in, in_count, in_type, in_counts, in_places, in_bytes, in_types] =
        arguments_of<large>(send_);
    [[maybe_unused]] const auto [out, out_count, out_type, out_counts, out_places, out_bytes, out_types] =
        arguments_of<large>(recv_);
    if constexpr (op == Op::barrier) {
        return call(BARRIER_FORMS);
    } else if constexpr (op == Op::bcast) {
        return call(FORMS(Bcast, Ibcast), in, in_count, in_type, root_);
    } else if constexpr (op == Op::gather) {
        return call(FORMS(Gather, Igather), in, in_count, in_type, out, out_count, out_type, root_);
    } else if constexpr (op == Op::gatherv) {
        return call(FORMS(Gatherv, Igatherv), in, in_count, in_type, out, out_counts, out_places, out_type, root_);
    } else if constexpr (op == Op::scatter) {
        return call(FORMS(Scatter, Iscatter), in, in_count, in_type, out, out_count, out_type, root_);
    } else if constexpr (op == Op::scatterv) {
        return call(FORMS(Scatterv, Iscatterv), in, in_counts, in_places, in_type, out, out_count, out_type, root_);
    } else if constexpr (op == Op::allgather) {
        return call(FORMS(Allgather, Iallgather), in, in_count, in_type, out, out_count, out_type);
    } else if constexpr (op == Op::allgatherv) {
        return call(FORMS(Allgatherv, Iallgatherv), in, in_count, in_type, out, out_counts, out_places, out_type);
    } else if constexpr (op == Op::alltoall) {
        return call(FORMS(Alltoall, Ialltoall), in, in_count, in_type, out, out_count, out_type);
    } else if constexpr (op == Op::alltoallv) {
        return call(FORMS(Alltoallv, Ialltoallv), in, in_counts, in_places, in_type, out, out_counts, out_places,
                    out_type);
    } else if constexpr (op == Op::alltoallw) {
        return call(FORMS(Alltoallw, Ialltoallw), in, in_counts, in_places, in_types, out, out_counts, out_places,
                    out_types);
    } else if constexpr (op == Op::reduce) {
        return call(FORMS(Reduce, Ireduce), in, out, in_count, in_type, reduce_op_, root_);
    } else if constexpr (op == Op::allreduce) {
        return call(FORMS(Allreduce, Iallreduce), in, out, in_count, in_type, reduce_op_);
    } else if constexpr (op == Op::reduce_scatter) {
        return call(FORMS(Reduce_scatter, Ireduce_scatter), in, out, in_counts, in_type, reduce_op_);
    } else if constexpr (op == Op::reduce_scatter_block) {
        return call(FORMS(Reduce_scatter_block, Ireduce_scatter_block), in, out, in_count, in_type, reduce_op_);
    } else if constexpr (op == Op::scan) {
        return call(FORMS(Scan, Iscan), in, out, in_count, in_type, reduce_op_);
    } else if constexpr (op == Op::exscan) {
        return call(FORMS(Exscan, Iexscan), in, out, in_count, in_type, reduce_op_);
    } else if constexpr (op == Op::neighbor_allgather) {
        return call(FORMS(Neighbor_allgather, Ineighbor_allgather), in, in_count, in_type, out, out_count, out_type);
    } else if constexpr (op == Op::neighbor_allgatherv) {
        return call(FORMS(Neighbor_allgatherv, Ineighbor_allgatherv), in, in_count, in_type, out, out_counts,
                    out_places, out_type);
    } else if constexpr (op == Op::neighbor_alltoall) {
        return call(FORMS(Neighbor_alltoall, Ineighbor_alltoall), in, in_count, in_type, out, out_count, out_type);
    } else if constexpr (op == Op::neighbor_alltoallv) {
        return call(FORMS(Neighbor_alltoallv, Ineighbor_alltoallv), in, in_counts, in_places, in_type, out, out_counts,
                    out_places, out_type);
    } else if constexpr (op == Op::neighbor_alltoallw) {
        return call(FORMS(Neighbor_alltoallw, Ineighbor_alltoallw), in, in_counts, in_bytes, in_types, out, out_counts,
                    out_bytes, out_types);
    } else {
        static_assert(op == Op::barrier, "every collective of Family::data needs a branch here");
    }
}

// Goes through the table of collectives at compile time, so that none of its rows can be left without a branch.
template <bool large, size_t row>
int MpiCollective::issue_with_counts(MPI_Comm comm, MPI_Request* request) const {
    if constexpr (row == op_count) {
        throw Error{std::string{info(op_).name} + " cannot be replayed"};
    } else {
        if constexpr (collective_table[row].family == Family::data) {
            if (op_ == collective_table[row].op) return issue_as<collective_table[row].op, large>(comm, request);
        }
        return issue_with_counts<large, row + 1>(comm, request);
    }
}

}  // namespace lockstep::replay
