// The driver's devices. There are four, and their memory is the host's.
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <map>
#include <mutex>
#include <optional>

#include "gpu_api.h"

namespace {

struct Allocation {
    size_t bytes = 0;
    CUmemorytype type = CU_MEMORYTYPE_DEVICE;
    bool managed = false;
    int device = 0;
};

constexpr int device_count = 4;
constexpr int no_device = -2;
std::atomic<bool> initialized = false;
thread_local CUcontext current_context = nullptr;
std::mutex mutex;
auto& allocations = *new std::map<CUdeviceptr, Allocation>;
auto& registered = *new std::map<CUdeviceptr, size_t>;

CUdeviceptr allocate(size_t bytes, CUmemorytype type, bool managed) {
    const auto address = reinterpret_cast<CUdeviceptr>(std::calloc(bytes, 1));
    CUdevice device = 0;
    cuCtxGetDevice(&device);
    const std::lock_guard lock{mutex};
    allocations[address] = {bytes, type, managed, device};
    return address;
}

std::optional<Allocation> allocation_at(CUdeviceptr address) {
    const std::lock_guard lock{mutex};
    auto next = allocations.upper_bound(address);
    if (next != allocations.begin() && address < std::prev(next)->first + std::prev(next)->second.bytes)
        return std::prev(next)->second;
    for (const auto& [start, bytes] : registered) {
        if (address >= start && address - start < bytes) return Allocation{bytes, CU_MEMORYTYPE_HOST};
    }
    return std::nullopt;
}

}  // namespace

CUresult cuInit(unsigned) {
    initialized = true;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
    *count = device_count;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
    *context = reinterpret_cast<CUcontext>(intptr_t{device} + 1);
    return device < device_count ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    current_context = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
    *context = current_context;
    return CUDA_SUCCESS;
}

// A thread without a context is on device 0, as under CUDA's runtime.
CUresult cuCtxGetDevice(CUdevice* device) {
    *device = current_context ? static_cast<int>(reinterpret_cast<intptr_t>(current_context) - 1) : 0;
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc_v2(CUdeviceptr* address, size_t bytes) {
    *address = allocate(bytes, CU_MEMORYTYPE_DEVICE, false);
    return CUDA_SUCCESS;
}

CUresult cuMemAllocManaged(CUdeviceptr* address, size_t bytes, unsigned) {
    *address = allocate(bytes, CU_MEMORYTYPE_DEVICE, true);
    return CUDA_SUCCESS;
}

CUresult cuMemAllocHost_v2(void** address, size_t bytes) {
    *address = reinterpret_cast<void*>(allocate(bytes, CU_MEMORYTYPE_HOST, false));
    return CUDA_SUCCESS;
}

CUresult cuMemHostRegister_v2(void* address, size_t bytes, unsigned) {
    const std::lock_guard lock{mutex};
    registered[reinterpret_cast<CUdeviceptr>(address)] = bytes;
    return CUDA_SUCCESS;
}

// As cuda.h says, an unknown address gives success and null values.
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** values, CUdeviceptr address) {
    if (!initialized) return CUDA_ERROR_NOT_INITIALIZED;
    const std::optional<Allocation> found = allocation_at(address);
    for (unsigned index = 0; index < count; ++index) {
        int& value = *static_cast<int*>(values[index]);
        switch (attributes[index]) {
            case CU_POINTER_ATTRIBUTE_MEMORY_TYPE: value = found ? found->type : 0; break;
            case CU_POINTER_ATTRIBUTE_IS_MANAGED: value = found && found->managed; break;
            case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: value = found ? found->device : no_device; break;
            default: return CUDA_ERROR_INVALID_VALUE;
        }
    }
    return CUDA_SUCCESS;
}
