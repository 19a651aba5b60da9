// Compiles only if the hooks' declarations agree with the real nccl.h.
#include <nccl.h>

#include <type_traits>

#include "capture/nccl/nccl_abi.hpp"

namespace lockstep::nccl {
namespace {

// The hooks' counterpart of one of NCCL's types.
template <typename Theirs>
struct Ours : std::type_identity<Theirs> {};
template <typename Theirs>
struct Ours<Theirs*> : std::type_identity<typename Ours<Theirs>::type*> {};
template <typename Returned, typename... Parameters>
struct Ours<Returned(Parameters...)>
    : std::type_identity<typename Ours<Returned>::type(typename Ours<Parameters>::type...)> {};
template <>
struct Ours<ncclResult_t> : std::type_identity<Result> {};
template <>
struct Ours<ncclDataType_t> : std::type_identity<DataType> {};
template <>
struct Ours<ncclRedOp_t> : std::type_identity<Reduction> {};
template <>
struct Ours<ncclUniqueId> : std::type_identity<UniqueId> {};
template <>
struct Ours<ncclComm> : std::type_identity<Comm> {};
template <>
struct Ours<ncclConfig_t> : std::type_identity<Config> {};
template <>
struct Ours<CUstream_st> : std::type_identity<Stream> {};

template <typename Enum, typename Theirs>
constexpr bool same(Enum ours, Theirs theirs) {
    return sizeof(Enum) == sizeof(Theirs) && static_cast<int>(ours) == static_cast<int>(theirs);
}

#define SAME_SIGNATURE(name) static_assert(std::is_same_v<Ours<decltype(nccl##name)>::type, name>)

static_assert(sizeof(UniqueId) == NCCL_UNIQUE_ID_BYTES && sizeof(ncclUniqueId) == NCCL_UNIQUE_ID_BYTES);
static_assert(same(Result::success, ncclSuccess) && same(Result::system_error, ncclSystemError) &&
              same(Result::invalid_argument, ncclInvalidArgument) && same(Result::invalid_usage, ncclInvalidUsage) &&
              same(Result::in_progress, ncclInProgress));
static_assert(same(Reduction::sum, ncclSum) && same(Reduction::prod, ncclProd) && same(Reduction::max, ncclMax) &&
              same(Reduction::min, ncclMin) && same(Reduction::avg, ncclAvg));
static_assert(same(DataType::int8, ncclInt8) && same(DataType::uint8, ncclUint8) && same(DataType::int32, ncclInt32) &&
              same(DataType::uint32, ncclUint32) && same(DataType::int64, ncclInt64) &&
              same(DataType::uint64, ncclUint64) && same(DataType::float16, ncclFloat16) &&
              same(DataType::float32, ncclFloat32) && same(DataType::float64, ncclFloat64) &&
              same(DataType::bfloat16, ncclBfloat16));
static_assert(same(no_color, NCCL_SPLIT_NOCOLOR));

SAME_SIGNATURE(AllReduce);
SAME_SIGNATURE(ReduceScatter);
SAME_SIGNATURE(Reduce);
SAME_SIGNATURE(Bcast);
SAME_SIGNATURE(Broadcast);
SAME_SIGNATURE(AllGather);
SAME_SIGNATURE(GroupStart);
SAME_SIGNATURE(GroupEnd);
SAME_SIGNATURE(CommInitRank);
SAME_SIGNATURE(CommInitRankConfig);
SAME_SIGNATURE(CommInitAll);
SAME_SIGNATURE(CommSplit);
SAME_SIGNATURE(CommDestroy);
SAME_SIGNATURE(CommAbort);
SAME_SIGNATURE(CommGetAsyncError);
SAME_SIGNATURE(CommCount);
SAME_SIGNATURE(CommUserRank);
SAME_SIGNATURE(GetVersion);
SAME_SIGNATURE(GetErrorString);
SAME_SIGNATURE(CommInitRankScalable);
SAME_SIGNATURE(CommShrink);
SAME_SIGNATURE(Gather);
SAME_SIGNATURE(Scatter);
SAME_SIGNATURE(AlltoAll);
static_assert(same(DataType::float8_e4m3, ncclFloat8e4m3) && same(DataType::float8_e5m2, ncclFloat8e5m2));

}  // namespace
}  // namespace lockstep::nccl
