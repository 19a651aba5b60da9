// Compiles only if the preload's declarations of the driver agree with the real cuda.h.
#include <cuda.h>

#include <type_traits>

#include "capture/payload/cuda_driver.hpp"

namespace lockstep::capture::cuda {
namespace {

// The preload's counterpart of one of CUDA's types.
template <typename Theirs>
struct Ours : std::type_identity<Theirs> {};
template <typename Theirs>
struct Ours<Theirs*> : std::type_identity<typename Ours<Theirs>::type*> {};
template <typename Returned, typename... Parameters>
struct Ours<Returned(Parameters...)>
    : std::type_identity<typename Ours<Returned>::type(typename Ours<Parameters>::type...)> {};
template <>
struct Ours<CUresult> : std::type_identity<Result> {};
template <>
struct Ours<CUctx_st> : std::type_identity<Context> {};
template <>
struct Ours<CUfunc_st> : std::type_identity<Function> {};
template <>
struct Ours<CUmod_st> : std::type_identity<Module> {};
template <>
struct Ours<CUstream_st> : std::type_identity<Stream> {};
template <>
struct Ours<CUstreamCaptureStatus> : std::type_identity<CaptureStatus> {};
template <>
struct Ours<CUstreamCaptureMode> : std::type_identity<CaptureMode> {};

#define SAME_SIGNATURE(member, symbol, ...) \
    static_assert(std::is_same_v<Ours<decltype(&(symbol))>::type, decltype(Driver::member)>);
LOCKSTEP_CUDA_FUNCTIONS(SAME_SIGNATURE)

static_assert(static_cast<int>(Result::success) == CUDA_SUCCESS);
static_assert(static_cast<int>(CaptureStatus::none) == CU_STREAM_CAPTURE_STATUS_NONE);
static_assert(static_cast<int>(CaptureMode::relaxed) == CU_STREAM_CAPTURE_MODE_RELAXED);
static_assert(register_for_all_devices == (CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP));

}  // namespace
}  // namespace lockstep::capture::cuda
