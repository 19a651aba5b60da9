#include "replay/executor/gpu.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>

#include "model/error.hpp"

namespace lockstep::replay {
namespace {

// The driver is found at run time, so that one build serves machines with and without it. Returns a CUresult.
template <typename... Arguments>
int call_driver(const char* name, Arguments... arguments) {
    constexpr int not_found = 500;
    static void* const driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_GLOBAL);
    void* const function = driver != nullptr ? dlsym(driver, name) : nullptr;
    return function != nullptr ? reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) : not_found;
}

template <typename... Arguments>
void must_succeed(const char* name, Arguments... arguments) {
    if (const int status = call_driver(name, arguments...); status != 0) {
        throw Error{
            fmt::format("{} failed with CUDA error {}; set CUDA_VISIBLE_DEVICES= to replay on the host", name, status)};
    }
}

}  // namespace

bool select_gpu(int ordinal) {
    int count = 0;
    int device = 0;
    void* context = nullptr;
    return call_driver("cuInit", 0U) == 0 && call_driver("cuDeviceGetCount", &count) == 0 && count > 0 &&
           call_driver("cuDeviceGet", &device, std::max(ordinal, 0) % count) == 0 &&
           call_driver("cuDevicePrimaryCtxRetain", &context, device) == 0 &&
           call_driver("cuCtxSetCurrent", context) == 0;
}

GpuMirror::GpuMirror(std::span<std::byte> host) : host_{host} { must_succeed("cuMemAlloc_v2", &device_, host.size()); }

GpuMirror::~GpuMirror() { call_driver("cuMemFree_v2", device_); }

// A copy from pageable memory may return before it has reached the device.
void GpuMirror::upload() const {
    must_succeed("cuMemcpyHtoD_v2", device_, host_.data(), host_.size());
    must_succeed("cuCtxSynchronize");
}

void GpuMirror::download() const { must_succeed("cuMemcpyDtoH_v2", host_.data(), device_, host_.size()); }

void* GpuMirror::device_address(const std::byte* host_address) const {
    return reinterpret_cast<void*>(device_ + (host_address - host_.data()));
}

}  // namespace lockstep::replay
