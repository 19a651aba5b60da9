#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace lockstep::replay {

// Loads the CUDA driver and selects a GPU, by the recorded ordinal as far as there are that many. False without one.
[[nodiscard]] bool select_gpu(int ordinal);

// Memory on the selected GPU that mirrors some on the host. Everything here throws Error.
class GpuMirror {
public:
    explicit GpuMirror(std::span<std::byte> host);
    GpuMirror(const GpuMirror&) = delete;
    GpuMirror& operator=(const GpuMirror&) = delete;
    ~GpuMirror();

    void upload() const;
    void download() const;
    [[nodiscard]] void* device_address(const std::byte* host_address) const;

private:
    std::span<std::byte> host_;
    uint64_t device_ = 0;
};

}  // namespace lockstep::replay
