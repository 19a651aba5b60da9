#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "capture/payload/scan_task.hpp"
#include "model/fingerprint.hpp"

namespace lockstep::capture {

// Bytes that lie end to end.
struct Stretch {
    const void* address = nullptr;
    uint64_t bytes = 0;
    FloatFormat format;
};

class TaskRing;

// A kernel on some stream. Its results are read from host memory, so asking for them is no CUDA call.
class Launch {
public:
    // One for each stretch, once the device has run the kernel. They can be taken once.
    [[nodiscard]] std::optional<std::vector<Scan>> take_results();

private:
    friend class DeviceScanner;

    TaskRing* ring_ = nullptr;
    std::span<ScanTask> tasks_;
    size_t tasks_done_ = 0;
};

// Queues scans of device memory, and never waits for a device. Any thread may use it.
class DeviceScanner {
public:
    enum class Refusal : uint8_t { none, unreadable, graph_capture, backlog };

    explicit DeviceScanner(std::string kernel_file);
    ~DeviceScanner();

    // All the stretches must be in memory that the device can read. Throws Error if CUDA fails.
    [[nodiscard]] Refusal launch(std::span<const Stretch> stretches, Device device, void* stream, Launch& launch);

private:
    [[nodiscard]] TaskRing& ring_of(unsigned long long context);

    std::string kernel_file_;
    std::mutex mutex_;
    std::map<unsigned long long, std::unique_ptr<TaskRing>> rings_;  // by context
};

}  // namespace lockstep::capture
