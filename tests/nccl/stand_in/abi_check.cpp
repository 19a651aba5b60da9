// Compiles only if gpu_api.h agrees with the real cuda.h and nccl.h.
#include <cuda.h>
#include <nccl.h>

#include <climits>
#include <cstddef>

namespace ours {
#include "gpu_types.h"
}
// The functions are declared again, now with the real types.
#include "gpu_api.h"

#define SAME(name) static_assert(static_cast<int>(ours::name) == static_cast<int>(name))
#define SAME_PLACE(field) static_assert(offsetof(ours::ncclConfig_t, field) == offsetof(ncclConfig_t, field))

SAME(CUDA_ERROR_INVALID_VALUE);
SAME(CUDA_ERROR_NOT_INITIALIZED);
SAME(CUDA_ERROR_INVALID_DEVICE);
SAME(CUDA_ERROR_NOT_READY);
SAME(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
SAME(CU_MEMORYTYPE_HOST);
SAME(CU_MEMORYTYPE_DEVICE);
SAME(CU_POINTER_ATTRIBUTE_MEMORY_TYPE);
SAME(CU_POINTER_ATTRIBUTE_IS_MANAGED);
SAME(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
SAME(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
SAME(CU_STREAM_CAPTURE_STATUS_ACTIVE);
SAME(CU_MEM_ATTACH_GLOBAL);
SAME(CU_STREAM_NON_BLOCKING);
SAME(ncclInvalidArgument);
SAME(ncclInvalidUsage);
SAME(ncclInProgress);
SAME(ncclMax);
SAME(ncclAvg);
SAME(ncclInt64);
SAME(ncclFloat16);
SAME(ncclFloat32);
SAME(ncclBfloat16);
SAME(ncclNumTypes);
SAME_PLACE(blocking);
SAME_PLACE(commName);
SAME_PLACE(nvlsCTAs);
static_assert(sizeof(ours::ncclUniqueId) == sizeof(ncclUniqueId) && sizeof(ours::CUdeviceptr) == sizeof(CUdeviceptr));
