#pragma once

#include <cstdint>

#include "kernels/arithmetic.hpp"
#include "kernels/indexing.hpp"
#include "lockstep/collectives/error.hpp"

namespace lockstep::collectives {

// The part of CUDA that the library uses. It lives in a module, so that the library loads where there is no driver.
// Whatever takes a stream is only enqueued. Failures throw Error.
class Gpu {
public:
    // Makes a device current on this thread. The first use of a device makes a context there, which takes memory.
    virtual void select(int ordinal) = 0;
    // This thread's context, which is null until it uses a device. Neither function makes one.
    virtual void* current_context() noexcept = 0;
    virtual void restore_context(void* context) noexcept = 0;
    // The device that holds an address, or the current one for null.
    virtual int ordinal_of(const void* address) = 0;

    virtual void* allocate(int64_t bytes) = 0;
    virtual void release(void* memory) noexcept = 0;
    virtual void* allocate_pinned(int64_t bytes) = 0;
    virtual void release_pinned(void* memory) noexcept = 0;

    // Between any two kinds of memory.
    virtual void transfer(void* to, const void* from, int64_t bytes, void* stream) = 0;
    virtual void copy(const CopyPlan& plan, void* stream) = 0;
    virtual void combine(const CombinePlan& plan, void* stream) = 0;

    virtual void* create_event() = 0;
    virtual void destroy_event(void* event) noexcept = 0;
    virtual void record(void* event, void* stream) = 0;
    virtual void wait_for_event(void* event) = 0;
    virtual void wait_for_stream(void* stream) = 0;

protected:
    ~Gpu() = default;
};

// Loads the module at the first call. Throws an `unsupported` Error if there is none.
[[nodiscard]] Gpu& gpu();

// Keeps a device current. A thread that had none is left with none: selecting CUDA's default, device 0, would make a
// context on what may be another rank's GPU. For the same reason, all that uses a GPU needs such a scope.
class DeviceScope {
public:
    explicit DeviceScope(int ordinal) : previous_{gpu().current_context()} { gpu().select(ordinal); }
    DeviceScope(const DeviceScope&) = delete;
    DeviceScope& operator=(const DeviceScope&) = delete;
    ~DeviceScope() { gpu().restore_context(previous_); }

private:
    void* previous_;
};

}  // namespace lockstep::collectives

// The module's entry point. A definition that the process already has, such as the tests' stand-in, comes first.
extern "C" LOCKSTEP_COLLECTIVES_API lockstep::collectives::Gpu* lockstep_collectives_gpu_v1();
