#include "capture/nccl/arguments.hpp"

#include <iterator>

#include "capture/front/call_sites.hpp"
#include "model/hash.hpp"

namespace lockstep::nccl {
namespace {

Fingerprint describe(const Arguments& given, Sides sides, bool in_place, Device send, Device recv, int size) {
    Fingerprint call{.op = given.op,
                     .api = Api::nccl,
                     .reduce_op = given.reduce_op,
                     .root = given.root,
                     .in_place = in_place,
                     .only_enqueued = true};
    const Buffer buffer{.count = static_cast<int64_t>(given.count), .type = basic_datatype(given.dtype)};
    if (sides.send) call.send.emplace(buffer).device = send;
    if (sides.recv) call.recv.emplace(buffer).device = recv;
    if (given.op == Op::reduce_scatter && call.send) {
        auto blocks = std::make_shared<PeerBlocks>();
        blocks->append({buffer.count}, size, buffer.count);
        call.send->blocks = std::move(blocks);
        call.send->count = unknown_count;
    }
    return call;
}

Device device_of(const void* address) { return address != nullptr ? recorder().device_of(address) : Device{}; }

}  // namespace

Dtype dtype_of(DataType type) {
    constexpr Dtype dtypes[] = {Dtype::int8,    Dtype::uint8,    Dtype::int32,       Dtype::uint32,
                                Dtype::int64,   Dtype::uint64,   Dtype::float16,     Dtype::float32,
                                Dtype::float64, Dtype::bfloat16, Dtype::float8_e4m3, Dtype::float8_e5m2};
    return static_cast<size_t>(type) < std::size(dtypes) ? dtypes[static_cast<size_t>(type)] : Dtype::unknown;
}

capture::PreparedPtr prepare(NcclComm& comm, const Arguments& given, const void* caller) {
    const Role role = given.root == comm.rank ? Role::root : Role::peer;
    const bool in_place = given.send != nullptr && given.send == given.recv &&
                          (given.op == Op::allreduce || (given.op == Op::reduce && role == Role::root));
    const Sides sides = significant_sides(given.op, role, in_place);
    // A broadcast's only buffer is the one that it receives into, except at the root.
    const void* const input = given.op == Op::bcast && role != Role::root ? given.recv : given.send;
    const Device send = sides.send ? device_of(input) : Device{};
    const Device recv = sides.recv ? device_of(given.recv) : Device{};

    capture::PreparedPtr& prepared =
        comm.place_for(hash_of(given.op, given.count, given.dtype, given.reduce_op, given.root, in_place, send.memory,
                               send.ordinal, recv.memory, recv.ordinal, capture::path_key(caller)));
    if (!prepared) {
        prepared = recorder().prepare(comm.comm_end, describe(given, sides, in_place, send, recv, comm.size),
                                      {.return_address = caller});
    }
    return prepared;
}

capture::Call enter(NcclComm& comm, const Arguments& given, const void* caller) {
    const std::lock_guard lock{comm.mutex};
    const capture::PreparedPtr prepared = prepare(comm, given, caller);
    return prepared ? recorder().enter(*prepared) : capture::Call{};
}

}  // namespace lockstep::nccl
