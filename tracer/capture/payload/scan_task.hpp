#pragma once

#include "capture/payload/arithmetic.hpp"

// What passes between the host and scan_kernel.cu, in host memory that the device can reach.
namespace lockstep::capture {

inline constexpr const char* scan_kernel_name = "lockstep_scan_v1";
inline constexpr unsigned scan_threads = 256;

// The work of one thread block: one of several shares of a block of data.
struct alignas(64) ScanTask {
    const unsigned char* data = nullptr;
    uint64_t bytes = 0;
    FloatFormat format;
    uint16_t share = 0;
    uint16_t shares = 1;
    uint32_t done = 0;  // the kernel sets it last
    Scan result;
};
static_assert(sizeof(ScanTask) == 64);

// Neighbouring threads read neighbouring words.
LOCKSTEP_SHARED Scan scan_as_thread(const ScanTask& task, unsigned thread) {
    return scan_strands(task.data, task.bytes, task.format, uint64_t{task.share} * scan_threads + thread,
                        uint64_t{task.shares} * scan_threads);
}

}  // namespace lockstep::capture
