#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/collectives.hpp"
#include "model/datatype.hpp"
#include "model/peer_blocks.hpp"

namespace lockstep {

enum class Memory : uint8_t { unknown, host, pinned, managed, cuda };
constexpr Memory last_of(Memory) { return Memory::cuda; }

struct Device {
    Memory memory = Memory::unknown;
    int16_t ordinal = -1;  // of managed and cuda memory, where known
    bool operator==(const Device&) const = default;
};
// "cpu" for host and pinned memory, "cuda:N" for managed and device memory, empty when unknown.
[[nodiscard]] std::string device_name(Device device);

// What a Python hook or an annotation knows about the array behind a buffer.
struct Tensor {
    std::vector<int64_t> shape;
    std::vector<int64_t> strides;  // in elements; empty for C order
    Dtype dtype = Dtype::unknown;  // may differ from the datatype's: Heat sends bfloat16 as int16
    bool raw_memory = false;       // the library reads it in memory order, ignoring the strides
    std::string name;

    [[nodiscard]] int64_t elements() const;
    bool operator==(const Tensor&) const = default;
};

inline constexpr int64_t unknown_count = std::numeric_limits<int64_t>::min();

// One side of a call. `count` is per peer, as in MPI; that holds for both sides of Reduce_scatter_block too.
// A side with a count vector has `blocks` instead. Reduce_scatter has its recvcounts as the send side's blocks.
struct Buffer {
    int64_t count = unknown_count;
    DatatypePtr type;  // null for MPI_DATATYPE_NULL and in w calls; Dtype::unknown where the source does not say
    std::shared_ptr<const PeerBlocks> blocks;
    std::shared_ptr<const Tensor> tensor;
    Device device;
    bool null_address = false;

    // The count and type for one peer, from the blocks if there are any.
    [[nodiscard]] PeerBlock block_for(int32_t peer) const;
    // The count as passed, or the sum of a count vector; then the same in bytes.
    [[nodiscard]] std::optional<int64_t> total_count() const;
    [[nodiscard]] std::optional<int64_t> bytes() const;
    // The tensor's where known, else the datatype's.
    [[nodiscard]] std::optional<std::vector<int64_t>> shape() const;
    [[nodiscard]] Dtype dtype() const;
};

enum class ReduceOp : uint8_t {
    none,  // not a reduction, or the source does not say
    sum,
    prod,
    min,
    max,
    mean,
    land,
    lor,
    lxor,
    band,
    bor,
    bxor,
    minloc,
    maxloc,
    user,     // all user-defined operations compare equal (MPI-4.1 6.9.1)
    invalid,  // MPI_OP_NULL, MPI_REPLACE, MPI_NO_OP
};
constexpr ReduceOp last_of(ReduceOp) { return ReduceOp::invalid; }
inline constexpr size_t reduce_op_count = static_cast<size_t>(last_of(ReduceOp{})) + 1;
// Lower case; empty for none.
[[nodiscard]] std::string_view reduce_op_name(ReduceOp op);

// A root is a rank of the communicator as passed, valid or not, or one of these.
inline constexpr int32_t no_root = std::numeric_limits<int32_t>::min();  // also where the source does not say
inline constexpr int32_t root_is_here = no_root + 1;                     // MPI_ROOT
inline constexpr int32_t root_is_groupmate = no_root + 2;                // MPI_PROC_NULL

// Whose rules a call follows.
enum class Api : uint8_t { mpi, torch, nccl, corrected, horovod, xla };
constexpr Api last_of(Api) { return Api::xla; }

// Why a binding raised an error before the call reached the library.
enum class Refusal : uint8_t { none, count_overflow, invalid_argument };
constexpr Refusal last_of(Refusal) { return Refusal::invalid_argument; }

// The part of a model that a call is for.
struct Subject {
    std::string module;                   // "layers.1"
    std::string purpose;                  // "DDP's gradients"
    std::vector<std::string> parameters;  // in the order of the data, where the call carries several
    uint64_t naming = 0;  // equal on ranks whose models have the same names throughout; 0 if that is not known

    // The module, or else all the parameters.
    [[nodiscard]] std::string text() const;
    [[nodiscard]] uint64_t identity() const;
    bool operator==(const Subject&) const = default;
};

// A call's arguments, less the communicator, with no handle or address in them.
struct Fingerprint {
    Op op = Op::barrier;
    Form form = Form::blocking;
    Api api = Api::mpi;
    ReduceOp reduce_op = ReduceOp::none;
    Refusal refusal = Refusal::none;
    int32_t root = no_root;
    bool in_place = false;
    bool object = false;            // pickled objects: the sizes are for show, and may differ
    bool ragged = false;            // axis 0 may differ between ranks
    bool aliased = false;           // the send and receive buffers overlap, without MPI_IN_PLACE
    bool overlaps_pending = false;  // shares memory with an unfinished call, and one of the two writes to it
    bool only_enqueued = false;     // returning says nothing about completion, as with NCCL
    // Present where significant_sides says so and the source tells.
    std::optional<Buffer> send;
    std::optional<Buffer> recv;
    std::string settings;  // other arguments that all ranks must pass alike, such as "dims=2x2"
    std::string repair;    // the name of the repair that the call went through
    std::string flaw;      // an invalid argument that no other field shows, in words: "a negative extent"
    std::shared_ptr<const Subject> subject;  // null if unknown

    // The rank's input, or its only buffer; null if it has none.
    [[nodiscard]] const Buffer* primary() const { return send ? &*send : recv ? &*recv : nullptr; }
    // Whether equal values may have different bytes, and so different checksums.
    [[nodiscard]] bool has_padding() const;
    // A hash of the content, for interning.
    [[nodiscard]] uint64_t identity() const;
};

}  // namespace lockstep
