#pragma once

#include <atomic>
#include <string>

#include "capture/front/recorder.hpp"
#include "capture/nccl/nccl_abi.hpp"

// Starts the definition of an exported function that takes the place of NCCL's.
#define LOCKSTEP_NCCL_HOOK extern "C" __attribute__((visibility("default"))) Result

namespace lockstep::nccl {

[[nodiscard]] inline capture::Recorder& recorder() { return *lockstep_recorder_v1(); }

// The function of this name that `caller` would have reached without the hooks, or null with a warning.
[[nodiscard]] void* find_real(const char* name, const void* caller) noexcept;

// How many functions of NCCL the thread is in, by way of the hooks.
extern constinit thread_local uint32_t depth_in_nccl;

// A function of the process's own NCCL, looked up at its first call.
template <typename Signature>
class Real {
public:
    explicit constexpr Real(const char* name) : name_{name} {}

    // `caller` is the hook's return address.
    template <typename... Arguments>
    Result operator()(const void* caller, Arguments... arguments) {
        void* address = address_.load(std::memory_order_relaxed);
        if (!address) address_.store(address = find_real(name_, caller), std::memory_order_relaxed);
        if (!address) return Result::system_error;
        // NCCL's functions call one another, through the hooks unless it was linked to prevent that.
        uint32_t& suppressed = recorder().outer_call().suppressed;
        ++suppressed;
        ++depth_in_nccl;
        const Result result = reinterpret_cast<Signature*>(address)(arguments...);
        --depth_in_nccl;
        --suppressed;
        return result;
    }

private:
    const char* name_;
    std::atomic<void*> address_ = nullptr;
};

// A communicator that is set not to block answers in_progress.
[[nodiscard]] constexpr bool succeeded(Result result) {
    return result == Result::success || result == Result::in_progress;
}

// "NCCL 2.28.9", or just "NCCL" if no shared library tells.
[[nodiscard]] std::string library_name(const void* caller);
[[nodiscard]] CallError error_of(Result result, const void* caller);

}  // namespace lockstep::nccl
