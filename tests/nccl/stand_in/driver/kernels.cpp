// What the driver needs to launch a kernel. It knows only Lockstep's scan, whose threads it runs one after another.
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <utility>
#include <vector>

#include "capture/payload/scan_task.hpp"
#include "gpu_api.h"

namespace {

using lockstep::capture::Scan;
using lockstep::capture::ScanTask;

thread_local std::vector<CUcontext> pushed_over;
thread_local int capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

struct Grid {
    ScanTask* tasks;
    unsigned blocks, threads;
};

CUcontext current_context() {
    CUcontext context = nullptr;
    cuCtxGetCurrent(&context);
    return context;
}

bool is_reachable(const void* address) {
    CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    int type = 0;
    void* value = &type;
    cuPointerGetAttributes(1, &attribute, &value, reinterpret_cast<CUdeviceptr>(address));
    return type != 0;
}

// The last block first, since a GPU promises no order.
void run_grid(void* argument) {
    const std::unique_ptr<Grid> grid{static_cast<Grid*>(argument)};
    for (unsigned block = grid->blocks; block-- > 0;) {
        ScanTask& task = grid->tasks[block];
        if (task.bytes > 0 && !(is_reachable(task.data) && is_reachable(task.data + task.bytes - 1))) std::abort();
        Scan scan;
        const uint64_t busy_threads = std::min<uint64_t>(grid->threads, task.bytes);
        for (unsigned thread = 0; thread < busy_threads; ++thread) scan.add(scan_as_thread(task, thread));
        task.result = scan;
        std::atomic_ref{task.done}.store(1, std::memory_order_release);
    }
}

}  // namespace

// A module and its function are the handle of the context that they were loaded into.
#pragma GCC visibility push(default)
extern "C" {

CUresult cuGetErrorString(CUresult result, const char** text) {
    *text =
        result == CUDA_ERROR_NO_BINARY_FOR_GPU ? "no kernel image is available for execution on the device" : nullptr;
    return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice, unsigned* flags, int* active) {
    *flags = 0;
    *active = 1;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice) { return CUDA_SUCCESS; }

CUresult cuCtxPushCurrent_v2(CUcontext context) {
    pushed_over.push_back(current_context());
    return cuCtxSetCurrent(context);
}

CUresult cuCtxPopCurrent_v2(CUcontext* context) {
    *context = current_context();
    cuCtxSetCurrent(pushed_over.back());
    pushed_over.pop_back();
    return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long* id) {
    *id = reinterpret_cast<uintptr_t>(context);
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(int* mode) {
    std::swap(*mode, capture_mode);
    return CUDA_SUCCESS;
}

CUresult cuModuleLoad(CUcontext* module, const char* file) {
    if (std::getenv("STAND_IN_OLD_GPU")) return CUDA_ERROR_NO_BINARY_FOR_GPU;
    *module = current_context();
    return *module && access(file, R_OK) == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuModuleGetFunction(CUcontext* function, CUcontext module, const char* name) {
    *function = module;
    return std::strcmp(name, lockstep::capture::scan_kernel_name) == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr* address, void* memory, unsigned) {
    *address = reinterpret_cast<CUdeviceptr>(memory);
    return is_reachable(memory) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuLaunchKernel(CUcontext function, unsigned blocks, unsigned, unsigned, unsigned threads, unsigned, unsigned,
                        unsigned, CUstream stream, void** arguments, void**) {
    CUcontext of_stream = nullptr;
    if (cuStreamGetCtx(stream, &of_stream) != CUDA_SUCCESS || of_stream != function) return CUDA_ERROR_INVALID_HANDLE;
    return cuLaunchHostFunc(stream, run_grid, new Grid{*static_cast<ScanTask**>(arguments[0]), blocks, threads});
}
}
#pragma GCC visibility pop
