// Carries out repairs. Where a rank cannot know that its peers see the same need, it stages its buffers and issues the
// same single call that they do. Only what all ranks see alike goes through the corrected collectives.
#include "capture/mpi/repair.hpp"

#include <dlfcn.h>

#include <array>
#include <climits>

#include "capture/mpi/errors.hpp"
#include "capture/repair/corrected.hpp"
#include "capture/repair/needs.hpp"
#include "capture/repair/reissue.hpp"
#include "capture/repair/staging.hpp"
#include "rules/geometry.hpp"

namespace lockstep::capture {
namespace repair {
namespace {

const Library& library() {
    static const Library traits = [] {
        auto* const query = reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, "MPIX_Query_cuda_support"));
        return Library{query != nullptr && query() == 1, has_large_counts()};
    }();
    return traits;
}

Repairs allowed_repairs() {
    static const Repairs allowed = [] {
        const Selection selection = parse_selection(host->settings().repair);
        if (!selection.unknown_name.empty())
            host->warn("LOCKSTEP_REPAIR names no repair \"" + selection.unknown_name + "\".");
        return selection.allowed;
    }();
    return allowed;
}

Seat seat_in(MPI_Comm comm) {
    Seat seat;
    int inter = 0;
    PMPI_Comm_rank(comm, &seat.member);
    PMPI_Comm_size(comm, &seat.size);
    PMPI_Comm_test_inter(comm, &inter);
    if (inter != 0) {
        seat.first_group_size = seat.size;
        PMPI_Comm_remote_size(comm, &seat.size);
        seat.size += seat.first_group_size;
    }
    return seat;
}

int neighbor_count(MPI_Comm comm, int rank, bool sending) {
    int topology = MPI_UNDEFINED;
    int sources = 0;
    int destinations = 0;
    int weighted = 0;
    PMPI_Topo_test(comm, &topology);
    if (topology == MPI_CART) PMPI_Cartdim_get(comm, &sources);
    if (topology == MPI_GRAPH) PMPI_Graph_neighbors_count(comm, rank, &sources);
    if (topology != MPI_DIST_GRAPH) return topology == MPI_CART ? 2 * sources : sources;
    PMPI_Dist_graph_neighbors_count(comm, &sources, &destinations, &weighted);
    return sending ? destinations : sources;
}

// A repair's seat does not list its neighbours.
int blocks_in(Op op, bool sending, MPI_Comm comm, const Seat& seat) {
    const lockstep::Side side = sending ? lockstep::Side::send : lockstep::Side::recv;
    const bool by_neighbor = info(op).between_neighbors() && per_peer(op, side);
    return by_neighbor ? neighbor_count(comm, seat.member, sending) : block_count(op, side, seat);
}

MPI_Datatype mpi_type_of(Dtype dtype) {
    const std::pair<Dtype, MPI_Datatype> types[] = {{Dtype::boolean, MPI_C_BOOL},
                                                    {Dtype::int8, MPI_INT8_T},
                                                    {Dtype::int16, MPI_INT16_T},
                                                    {Dtype::int32, MPI_INT32_T},
                                                    {Dtype::int64, MPI_INT64_T},
                                                    {Dtype::uint8, MPI_UINT8_T},
                                                    {Dtype::uint16, MPI_UINT16_T},
                                                    {Dtype::uint32, MPI_UINT32_T},
                                                    {Dtype::uint64, MPI_UINT64_T},
                                                    {Dtype::float32, MPI_FLOAT},
                                                    {Dtype::float64, MPI_DOUBLE},
                                                    {Dtype::complex64, MPI_C_FLOAT_COMPLEX},
                                                    {Dtype::complex128, MPI_C_DOUBLE_COMPLEX}};
    for (const auto& [known, type] : types) {
        if (known == dtype) return type;
    }
    return MPI_BYTE;
}

Dtype signed_like(Dtype dtype) {
    return static_cast<Dtype>(static_cast<int>(dtype) - static_cast<int>(Dtype::uint8) + static_cast<int>(Dtype::int8));
}

bool counts_differ(int64_t elements, MPI_Comm comm) {
    int64_t most[] = {elements, -elements};
    PMPI_Allreduce(MPI_IN_PLACE, most, 2, MPI_INT64_T, MPI_MAX, comm);
    return most[0] != -most[1];
}

// A built-in reduction on host memory, as one on basic elements that lie end to end.
class BasicReduction {
public:
    BasicReduction(const Arguments& arguments, const Fingerprint& call, const Seat& seat, Repairs repairs)
        : arguments_{arguments},
          call_{call},
          seat_{seat},
          repairs_{repairs},
          type_{*call.primary()->type},
          flips_{repairs.has(Name::unsigned_min_max)},
          dtype_{flips_ ? signed_like(type_.signature.dtype) : type_.signature.dtype} {}

    int run() {
        const int blocks = blocks_in(call_.op, true, arguments_.comm, seat_);
        const bool counted = call_.op == Op::reduce_scatter;
        const int64_t input_items = !call_.send ? 0
                                    : counted   ? call_.send->blocks->total_count()
                                                : call_.send->count * blocks;
        const bool has_result = (call_.recv || call_.in_place) && !(call_.op == Op::exscan && seat_.member == 0);
        const int64_t result_items = !has_result ? 0
                                     : counted   ? arguments_.send.counts[seat_.member]
                                                 : arguments_.recv.count;

        Arguments basic = arguments_;
        basic.send.count = basic.recv.count = arguments_.recv.count * type_.signature.elements;
        basic.send.type = basic.recv.type = type_.derived() || flips_ ? mpi_type_of(dtype_) : arguments_.send.type;
        std::vector<MPI_Count> counts(counted ? blocks : 0);
        for (int peer = 0; peer < std::ssize(counts); ++peer)
            counts[peer] = arguments_.send.counts[peer] * type_.signature.elements;
        basic.send.counts = counts.data();
        if (type_.dense && !flips_) return reduce(basic, has_result);

        const bool in_place = arguments_.send.address == MPI_IN_PLACE;
        const auto input = std::make_unique_for_overwrite<char[]>(input_items * type_.signature.bytes);
        const auto result = std::make_unique_for_overwrite<char[]>(in_place ? 0 : result_items * type_.signature.bytes);
        pack_from(in_place ? arguments_.recv.address : arguments_.send.address, input_items, input.get());
        char* const reduced = in_place ? input.get() : result.get();
        if (!in_place) basic.send.address = input.get();
        basic.recv.address = reduced;
        const int code = reduce(basic, has_result);
        if (code == MPI_SUCCESS) unpack_to(const_cast<void*>(arguments_.recv.address), result_items, reduced);
        return code;
    }

private:
    [[nodiscard]] int reduce(const Arguments& basic, bool has_result) const {
        void* const result = has_result ? const_cast<void*>(basic.recv.address) : nullptr;
        const DenseReduction dense{(uintptr_t)basic.comm,
                                   basic.send.address == MPI_IN_PLACE ? result : basic.send.address,
                                   result,
                                   basic.recv.count,
                                   dtype_,
                                   call_.reduce_op,
                                   call_.root};
        if (repairs_.has(Name::pad) && counts_differ(dense.elements, basic.comm)) {
            reduce_padded(dense);
        } else if (dense.elements > INT_MAX && !library().has_large_counts) {
            reduce_in_chunks(dense);
        } else {
            return reissue(call_, basic);
        }
        return MPI_SUCCESS;
    }

    // Only MPI knows the layout of some types, such as distributed arrays. It counts bytes in an int.
    void pack_from(const void* address, int64_t items, char* packed) const {
        if (type_.layout_known) pack(type_, items, address, packed);
        for (int64_t item = 0; !type_.layout_known && item < items; ++item) {
            int position = 0;
            PMPI_Pack(static_cast<const char*>(address) + item * type_.bounds.extent, 1, arguments_.send.type,
                      packed + item * type_.signature.bytes, static_cast<int>(type_.signature.bytes), &position,
                      MPI_COMM_SELF);
        }
        if (flips_) flip_top_bits(packed, items * type_.signature.elements, info(dtype_).bytes);
    }

    void unpack_to(void* address, int64_t items, char* packed) const {
        if (flips_) flip_top_bits(packed, items * type_.signature.elements, info(dtype_).bytes);
        if (type_.layout_known) unpack(type_, items, packed, address);
        for (int64_t item = 0; !type_.layout_known && item < items; ++item) {
            int position = 0;
            PMPI_Unpack(packed + item * type_.signature.bytes, static_cast<int>(type_.signature.bytes), &position,
                        static_cast<char*>(address) + item * type_.bounds.extent, 1, arguments_.send.type,
                        MPI_COMM_SELF);
        }
    }

    const Arguments& arguments_;
    const Fingerprint& call_;
    const Seat& seat_;
    Repairs repairs_;
    const Datatype& type_;
    bool flips_;
    Dtype dtype_;
};

int stage_and_run(const Arguments& arguments, const Fingerprint& call) {
    const CollectiveInfo& row = info(call.op);
    const Seat seat = seat_in(arguments.comm);
    const Repairs repairs = repairs_for(call, seat, library(), allowed_repairs());
    const auto touched = [&](const Buffer& buffer, bool sending) {
        return touched_bytes(buffer, blocks_in(call.op, sending, arguments.comm, seat), !row.reduces());
    };
    const auto unreachable = [&](const Buffer& buffer) {
        return repairs.has(Name::device) && buffer.device.memory == Memory::cuda;
    };

    // The only buffer of an in-place reduction is described as the send side, but passed as the receive buffer.
    const bool reduces_in_place = call.in_place && row.reduces();
    const std::optional<Buffer>& written = reduces_in_place ? call.send : call.recv;
    Arguments staged = arguments;
    Mirror input;
    Mirror output;
    if (written && unreachable(*written)) {
        staged.recv.address = output.take(arguments.recv.address, written->device, touched(*written, reduces_in_place));
    }
    if (repairs.has(Name::in_place_reduce)) {
        staged.send.address = input.take(arguments.recv.address, call.send->device, touched(*call.send, true));
    } else if (call.send && !reduces_in_place && (repairs.has(Name::aliased) || unreachable(*call.send))) {
        staged.send.address = input.take(arguments.send.address, call.send->device, touched(*call.send, true));
    }

    const bool converts = repairs.has(Name::derived_type) || repairs.has(Name::large_count) ||
                          repairs.has(Name::unsigned_min_max) || repairs.has(Name::pad);
    const int code = converts ? BasicReduction{staged, call, seat, repairs}.run() : reissue(call, staged);
    if (code == MPI_SUCCESS) (call.op == Op::bcast ? input : output).write_back();
    return code;
}

int run(const Arguments& arguments, const Fingerprint& call) {
    try {
        return stage_and_run(arguments, call);
    } catch (const std::bad_alloc&) {
        return raise_error(arguments.comm, MPI_ERR_NO_MEM);
    } catch (const std::exception& error) {
        host->warn("The repair of " + display_name(call.op) + " failed: " + error.what());
        return raise_error(arguments.comm, MPI_ERR_OTHER);
    }
}

int do_nothing(const Arguments& arguments, const Fingerprint&) {
    return arguments.comm == MPI_COMM_NULL ? MPI_SUCCESS : raise_error(MPI_COMM_WORLD, MPI_ERR_COMM);
}

// Whether `pad` has anything to do shows only once the ranks have compared counts, so it is named beside the others.
const Repair& entry_for(Name name, bool also_pads) {
    struct Entry {
        std::string name;
        Repair repair;
    };
    static const auto& entries = *[] {
        auto* const table = new std::array<Entry, 2 * std::size(names)>;
        for (size_t row = 0; row < table->size(); ++row) {
            Entry& entry = (*table)[row];
            entry.name = std::string{names[row / 2]} + (row % 2 == 1 ? "+pad" : "");
            entry.repair = {entry.name, static_cast<Name>(row / 2) == Name::non_member ? do_nothing : run};
        }
        return table;
    }();
    return entries[2 * static_cast<size_t>(name) + (also_pads ? 1 : 0)].repair;
}

}  // namespace
}  // namespace repair

const Repair* choose_repair(const Fingerprint& call, const Seat& seat, std::string_view) {
    using namespace repair;
    const Repairs repairs = repairs_for(call, seat, library(), allowed_repairs());
    for (size_t row = 0; row < std::size(names); ++row) {
        const auto name = static_cast<Name>(row);
        if (repairs.has(name)) return &entry_for(name, name != Name::pad && repairs.has(Name::pad));
    }
    return nullptr;
}

}  // namespace lockstep::capture
