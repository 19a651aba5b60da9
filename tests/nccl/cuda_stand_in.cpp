// A stand-in for the CUDA driver, for machines without a GPU. It has four devices, whose memory is the host's.
#include <cuda.h>

#include <cstdint>
#include <cstdlib>
#include <map>

namespace {

struct Allocation {
    size_t bytes = 0;
    CUmemorytype type = CU_MEMORYTYPE_DEVICE;
    bool managed = false;
    int device = 0;
};

constexpr int device_count = 4;
bool initialized = false;
thread_local int current_device = 0;
std::map<CUdeviceptr, Allocation> allocations;

CUdeviceptr allocate(size_t bytes, CUmemorytype type, bool managed) {
    const auto address = reinterpret_cast<CUdeviceptr>(std::calloc(bytes, 1));
    allocations[address] = {bytes, type, managed, current_device};
    return address;
}

const Allocation* allocation_at(CUdeviceptr address) {
    auto next = allocations.upper_bound(address);
    if (next == allocations.begin()) return nullptr;
    --next;
    return address < next->first + next->second.bytes ? &next->second : nullptr;
}

}  // namespace

CUresult cuInit(unsigned) {
    initialized = true;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
    *context = reinterpret_cast<CUcontext>(intptr_t{device} + 1);
    return device < device_count ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    current_device = static_cast<int>(reinterpret_cast<intptr_t>(context) - 1);
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
    *address = allocate(bytes, CU_MEMORYTYPE_DEVICE, false);
    return CUDA_SUCCESS;
}

CUresult cuMemAllocManaged(CUdeviceptr* address, size_t bytes, unsigned) {
    *address = allocate(bytes, CU_MEMORYTYPE_DEVICE, true);
    return CUDA_SUCCESS;
}

CUresult cuMemAllocHost(void** address, size_t bytes) {
    *address = reinterpret_cast<void*>(allocate(bytes, CU_MEMORYTYPE_HOST, false));
    return CUDA_SUCCESS;
}

// As cuda.h says, an unknown address gives success and null values.
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** values, CUdeviceptr address) {
    if (!initialized) return CUDA_ERROR_NOT_INITIALIZED;
    const Allocation* const found = allocation_at(address);
    for (unsigned index = 0; index < count; ++index) {
        int& value = *static_cast<int*>(values[index]);
        switch (attributes[index]) {
            case CU_POINTER_ATTRIBUTE_MEMORY_TYPE: value = found ? found->type : 0; break;
            case CU_POINTER_ATTRIBUTE_IS_MANAGED: value = found && found->managed; break;
            case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: value = found ? found->device : CU_DEVICE_INVALID; break;
            default: return CUDA_ERROR_INVALID_VALUE;
        }
    }
    return CUDA_SUCCESS;
}
