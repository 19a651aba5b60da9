#pragma once

#include <cstddef>

// The part of NCCL 2's binary interface that the hooks use. tests/nccl checks it against nccl.h where there is one.
namespace lockstep::nccl {

enum class Result : int { success = 0, system_error = 2, invalid_argument = 4, invalid_usage = 5, in_progress = 7 };

enum class DataType : int {
    int8,
    uint8,
    int32,
    uint32,
    int64,
    uint64,
    float16,
    float32,
    float64,
    bfloat16,
    float8_e4m3,
    float8_e5m2,
};

// Higher numbers come from ncclRedOpCreatePreMulSum.
enum class Reduction : int { sum, prod, max, min, avg };

struct UniqueId {
    char bytes[128];
};

inline constexpr int no_color = -1;
inline constexpr int shrink_aborts = 1;

struct Comm;
struct Config;
struct Stream;

using AllReduce = Result(const void*, void*, size_t, DataType, Reduction, Comm*, Stream*);
using ReduceScatter = AllReduce;
using Reduce = Result(const void*, void*, size_t, DataType, Reduction, int root, Comm*, Stream*);
using Bcast = Result(void*, size_t, DataType, int root, Comm*, Stream*);
using Broadcast = Result(const void*, void*, size_t, DataType, int root, Comm*, Stream*);
using Gather = Broadcast;
using Scatter = Broadcast;
using AllGather = Result(const void*, void*, size_t, DataType, Comm*, Stream*);
using AlltoAll = AllGather;
using Send = Result(const void*, size_t, DataType, int peer, Comm*, Stream*);
using Recv = Result(void*, size_t, DataType, int peer, Comm*, Stream*);

using GroupStart = Result();
using GroupEnd = Result();
using GroupSimulateEnd = Result(void* info);

using CommInitRank = Result(Comm**, int size, UniqueId, int rank);
using CommInitRankConfig = Result(Comm**, int size, UniqueId, int rank, Config*);
using CommInitRankScalable = Result(Comm**, int size, int rank, int id_count, UniqueId*, Config*);
using CommInitAll = Result(Comm**, int size, const int* devices);
using CommSplit = Result(Comm*, int color, int key, Comm**, Config*);
using CommShrink = Result(Comm*, int* excluded, int excluded_count, Comm**, Config*, int flags);
using CommDestroy = Result(Comm*);
using CommAbort = Result(Comm*);
using CommRevoke = Result(Comm*, int flags);
using CommGetAsyncError = Result(Comm*, Result*);

using CommCount = Result(Comm*, int*);
using CommUserRank = Result(Comm*, int*);
using GetVersion = Result(int*);
using GetErrorString = const char*(Result);

}  // namespace lockstep::nccl
