#include "capture/repair/reissue.hpp"

#include <climits>
#include <vector>

#include "capture/mpi/hook_table.hpp"

namespace lockstep::capture::repair {
namespace {

using AllreduceLarge = int(const void*, void*, MPI_Count, MPI_Datatype, MPI_Op, MPI_Comm);
using ReduceLarge = int(const void*, void*, MPI_Count, MPI_Datatype, MPI_Op, int, MPI_Comm);

// One side's arguments as the functions without `_c` take them. Arrays that are not significant are not read.
struct IntSide {
    IntSide(const Side& side, const std::optional<Buffer>& described)
        : data{const_cast<void*>(side.address)},
          count{static_cast<int>(side.count)},
          type{side.type},
          types{side.types} {
        const int32_t peers = described && described->blocks ? described->blocks->peers() : 0;
        for (int32_t peer = 0; peer < peers; ++peer) {
            counts.push_back(static_cast<int>(side.counts[peer]));
            if (side.displacements.data() != nullptr) places.push_back(static_cast<int>(side.displacements[peer]));
        }
    }

    void* data;
    int count;
    MPI_Datatype type;
    const MPI_Datatype* types;
    std::vector<int> counts;
    std::vector<int> places;
};

int reduce_with_large_count(Op op, const Arguments& arguments) {
    const auto& [send, recv, operation, root, comm] = arguments;
    void* const result = const_cast<void*>(recv.address);
    if (op == Op::reduce) {
        return optional_function<ReduceLarge>("PMPI_Reduce_c")(send.address, result, recv.count, recv.type, operation,
                                                               root, comm);
    }
    return optional_function<AllreduceLarge>("PMPI_Allreduce_c")(send.address, result, recv.count, recv.type, operation,
                                                                 comm);
}

}  // namespace

bool has_large_counts() { return optional_function<AllreduceLarge>("PMPI_Allreduce_c") != nullptr; }

int reissue(const Fingerprint& call, const Arguments& arguments) {
    if (info(call.op).reduces() && arguments.recv.count > INT_MAX) return reduce_with_large_count(call.op, arguments);
    const IntSide in{arguments.send, call.send};
    const IntSide out{arguments.recv, call.recv};
    const auto& [send, recv, op, root, comm] = arguments;
    const auto equal = [&](auto function, auto... rest) {
        return function(in.data, in.count, in.type, out.data, out.count, out.type, rest...);
    };
    const auto gathering = [&](auto function, auto... rest) {
        return function(in.data, in.count, in.type, out.data, out.counts.data(), out.places.data(), out.type, rest...);
    };
    const auto counted = [&](auto function) {
        return function(in.data, in.counts.data(), in.places.data(), in.type, out.data, out.counts.data(),
                        out.places.data(), out.type, arguments.comm);
    };
    const auto reducing = [&](auto function, auto... rest) {
        return function(in.data, out.data, out.count, out.type, arguments.op, rest...);
    };
    switch (call.op) {
        case Op::bcast: return PMPI_Bcast(in.data, in.count, in.type, root, comm);
        case Op::gather: return equal(PMPI_Gather, root, comm);
        case Op::scatter: return equal(PMPI_Scatter, root, comm);
        case Op::allgather: return equal(PMPI_Allgather, comm);
        case Op::alltoall: return equal(PMPI_Alltoall, comm);
        case Op::neighbor_allgather: return equal(PMPI_Neighbor_allgather, comm);
        case Op::neighbor_alltoall: return equal(PMPI_Neighbor_alltoall, comm);
        case Op::gatherv: return gathering(PMPI_Gatherv, root, comm);
        case Op::allgatherv: return gathering(PMPI_Allgatherv, comm);
        case Op::neighbor_allgatherv: return gathering(PMPI_Neighbor_allgatherv, comm);
        case Op::alltoallv: return counted(PMPI_Alltoallv);
        case Op::neighbor_alltoallv: return counted(PMPI_Neighbor_alltoallv);
        case Op::reduce: return reducing(PMPI_Reduce, root, comm);
        case Op::allreduce: return reducing(PMPI_Allreduce, comm);
        case Op::reduce_scatter_block: return reducing(PMPI_Reduce_scatter_block, comm);
        case Op::scan: return reducing(PMPI_Scan, comm);
        case Op::exscan: return reducing(PMPI_Exscan, comm);
        case Op::reduce_scatter: return PMPI_Reduce_scatter(in.data, out.data, in.counts.data(), in.type, op, comm);
        case Op::scatterv:
            return PMPI_Scatterv(in.data, in.counts.data(), in.places.data(), in.type, out.data, out.count, out.type,
                                 root, comm);
        case Op::alltoallw:
            return PMPI_Alltoallw(in.data, in.counts.data(), in.places.data(), in.types, out.data, out.counts.data(),
                                  out.places.data(), out.types, comm);
        case Op::neighbor_alltoallw:
            return PMPI_Neighbor_alltoallw(
                in.data, in.counts.data(), static_cast<const MPI_Aint*>(send.displacements.data()), in.types, out.data,
                out.counts.data(), static_cast<const MPI_Aint*>(recv.displacements.data()), out.types, comm);
        default: return MPI_ERR_INTERN;
    }
}

}  // namespace lockstep::capture::repair
