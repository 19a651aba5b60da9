#pragma once

#include <cstddef>

// The little of cuda.h that launching a kernel takes, since a build may lack it. tests/payload compares the two.
namespace lockstep::capture::cuda {

struct Context;
struct Function;
struct Module;
struct Stream;
enum class Result : int { success = 0 };
enum class CaptureStatus : int { none = 0 };
enum class CaptureMode : int { relaxed = 2 };
using DeviceHandle = int;
using DeviceAddress = unsigned long long;

inline constexpr unsigned register_for_all_devices = 0x01 | 0x02;  // CU_MEMHOSTREGISTER_PORTABLE and _DEVICEMAP
// The handles up to this one name a default stream of whichever context is current.
inline constexpr size_t last_default_stream = 2;

// ROW(member, symbol, parameters)
#define LOCKSTEP_CUDA_FUNCTIONS(ROW)                                                                             \
    ROW(error_text, cuGetErrorString, Result, const char**)                                                      \
    ROW(device, cuDeviceGet, DeviceHandle*, int)                                                                 \
    ROW(primary_state, cuDevicePrimaryCtxGetState, DeviceHandle, unsigned*, int*)                                \
    ROW(retain_primary, cuDevicePrimaryCtxRetain, Context**, DeviceHandle)                                       \
    ROW(release_primary, cuDevicePrimaryCtxRelease_v2, DeviceHandle)                                             \
    ROW(push, cuCtxPushCurrent_v2, Context*)                                                                     \
    ROW(pop, cuCtxPopCurrent_v2, Context**)                                                                      \
    ROW(current_device, cuCtxGetDevice, DeviceHandle*)                                                           \
    ROW(context_id, cuCtxGetId, Context*, unsigned long long*)                                                   \
    ROW(context_of, cuStreamGetCtx, Stream*, Context**)                                                          \
    ROW(capture_status, cuStreamIsCapturing, Stream*, CaptureStatus*)                                            \
    ROW(exchange_capture_mode, cuThreadExchangeStreamCaptureMode, CaptureMode*)                                  \
    ROW(load_module, cuModuleLoad, Module**, const char*)                                                        \
    ROW(find_function, cuModuleGetFunction, Function**, Module*, const char*)                                    \
    ROW(register_memory, cuMemHostRegister_v2, void*, size_t, unsigned)                                          \
    ROW(device_address, cuMemHostGetDevicePointer_v2, DeviceAddress*, void*, unsigned)                           \
    ROW(launch, cuLaunchKernel, Function*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
        Stream*, void**, void**)

struct Driver {
#define LOCKSTEP_MEMBER(member, symbol, ...) Result (*member)(__VA_ARGS__) = nullptr;
    LOCKSTEP_CUDA_FUNCTIONS(LOCKSTEP_MEMBER)
#undef LOCKSTEP_MEMBER

    // Throws Error unless the result is success.
    void require(Result result) const;
};

// The driver that the job has loaded. Throws Error if there is none, or it is older than CUDA 12.
[[nodiscard]] const Driver& driver();

// While it lives, the context in which a stream runs is current. No context is ever made.
class StreamContext {
public:
    // `ordinal` is the device whose default stream is meant, or -1 for the current one.
    StreamContext(Stream* stream, int ordinal);
    ~StreamContext();
    StreamContext(const StreamContext&) = delete;
    StreamContext& operator=(const StreamContext&) = delete;

    // False if there is no such context, or it is on another device.
    explicit operator bool() const { return context_ != nullptr; }
    // Unlike its handle, it is not used again after a device's reset.
    [[nodiscard]] unsigned long long id() const;

private:
    bool enter(Context* context, int ordinal);

    Context* context_ = nullptr;
};

}  // namespace lockstep::capture::cuda
