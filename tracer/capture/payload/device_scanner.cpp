#include "capture/payload/device_scanner.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <deque>

#include "capture/payload/cuda_driver.hpp"
#include "model/error.hpp"

namespace lockstep::capture {
namespace {

using cuda::driver;

// 4 MiB, and enough for the host to be 250 of the largest calls ahead of the device.
constexpr size_t ring_tasks = size_t{1} << 16;
// About one thread block for each multiprocessor of a large GPU, where there is enough data for them.
constexpr uint64_t most_shares = 128;
constexpr uint64_t least_share_bytes = uint64_t{128} << 10;

uint16_t shares_of(const Stretch& stretch) {
    return static_cast<uint16_t>(std::clamp<uint64_t>(stretch.bytes / least_share_bytes, 1, most_shares));
}

// While any thread captures a graph, CUDA's default is to refuse some calls to all, and to break that capture.
class RelaxedCapture {
public:
    RelaxedCapture() { driver().require(driver().exchange_capture_mode(&mode_)); }
    ~RelaxedCapture() { driver().exchange_capture_mode(&mode_); }
    RelaxedCapture(const RelaxedCapture&) = delete;
    RelaxedCapture& operator=(const RelaxedCapture&) = delete;

private:
    cuda::CaptureMode mode_ = cuda::CaptureMode::relaxed;
};

}  // namespace

// One context's kernel and tasks. The memory is the process's own and is never unmapped, so it can still be read after
// the job has destroyed the context.
class TaskRing {
public:
    // The context must be current. Loading may wait for its device, so other contexts are not locked meanwhile.
    void load_once(const std::string& kernel_file) {
        const std::lock_guard lock{loading_mutex_};
        if (tasks_ != nullptr) return;
        if (access(kernel_file.c_str(), R_OK) != 0) throw Error{"this Lockstep was built without CUDA"};
        const RelaxedCapture relaxed;
        cuda::Module* module = nullptr;
        driver().require(driver().load_module(&module, kernel_file.c_str()));
        driver().require(driver().find_function(&kernel_, module, scan_kernel_name));
        constexpr size_t bytes = ring_tasks * sizeof(ScanTask);
        void* const memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (memory == MAP_FAILED) throw Error{"there is no memory for the results"};
        // After a fork, the parent's next write would move the page away from under the device.
        madvise(memory, bytes, MADV_DONTFORK);
        driver().require(driver().register_memory(memory, bytes, cuda::register_for_all_devices));
        driver().require(driver().device_address(&on_device_, memory, 0));
        tasks_ = static_cast<ScanTask*>(memory);
    }

    // Empty if there is no room.
    std::span<ScanTask> take(size_t count) {
        const std::lock_guard lock{lent_mutex_};
        size_t first = lent_.empty() ? 0 : lent_.back().first + lent_.back().count;
        const bool wrapped = !lent_.empty() && first <= lent_.front().first;
        size_t end = wrapped ? lent_.front().first : ring_tasks;
        if (!wrapped && !lent_.empty() && first + count > end) {
            first = 0;
            end = lent_.front().first;
        }
        if (first + count > end) return {};
        lent_.push_back({first, count});
        return {tasks_ + first, count};
    }

    void give_back(std::span<ScanTask> tasks) {
        const std::lock_guard lock{lent_mutex_};
        std::ranges::find(lent_, static_cast<size_t>(tasks.data() - tasks_), &Loan::first)->is_over = true;
        while (!lent_.empty() && lent_.front().is_over) lent_.pop_front();
    }

    void run(std::span<ScanTask> tasks, cuda::Stream* stream) const {
        cuda::DeviceAddress first = on_device_ + (tasks.data() - tasks_) * sizeof(ScanTask);
        void* arguments[] = {&first};
        const auto blocks = static_cast<unsigned>(tasks.size());
        driver().require(driver().launch(kernel_, blocks, 1, 1, scan_threads, 1, 1, 0, stream, arguments, nullptr));
    }

private:
    struct Loan {
        size_t first = 0;
        size_t count = 0;
        bool is_over = false;
    };

    std::mutex loading_mutex_;
    cuda::Function* kernel_ = nullptr;
    ScanTask* tasks_ = nullptr;
    cuda::DeviceAddress on_device_ = 0;
    std::mutex lent_mutex_;
    std::deque<Loan> lent_;  // the oldest first
};

std::optional<std::vector<Scan>> Launch::take_results() {
    for (; tasks_done_ < tasks_.size(); ++tasks_done_) {
        if (std::atomic_ref{tasks_[tasks_done_].done}.load(std::memory_order_acquire) == 0) return std::nullopt;
    }
    std::vector<Scan> scans;
    for (const ScanTask& task : tasks_) (task.share == 0 ? scans.emplace_back() : scans.back()).add(task.result);
    ring_->give_back(tasks_);
    return scans;
}

DeviceScanner::DeviceScanner(std::string kernel_file) : kernel_file_{std::move(kernel_file)} {}
DeviceScanner::~DeviceScanner() = default;

TaskRing& DeviceScanner::ring_of(unsigned long long context) {
    const std::lock_guard lock{mutex_};
    std::unique_ptr<TaskRing>& ring = rings_[context];
    if (!ring) ring = std::make_unique<TaskRing>();
    return *ring;
}

DeviceScanner::Refusal DeviceScanner::launch(std::span<const Stretch> stretches, Device device, void* stream,
                                             Launch& launch) {
    auto* const queue = static_cast<cuda::Stream*>(stream);
    const cuda::StreamContext context{queue, device.memory == Memory::cuda ? device.ordinal : -1};
    if (!context || stretches.empty()) return Refusal::unreadable;
    // Asking about the default stream is an error while a stream that it waits for is captured.
    auto status = cuda::CaptureStatus::none;
    if (driver().capture_status(queue, &status) != cuda::Result::success || status != cuda::CaptureStatus::none)
        return Refusal::graph_capture;

    TaskRing& ring = ring_of(context.id());
    ring.load_once(kernel_file_);
    size_t count = 0;
    for (const Stretch& stretch : stretches) count += shares_of(stretch);
    const std::span<ScanTask> tasks = ring.take(count);
    if (tasks.empty()) return Refusal::backlog;
    auto next = tasks.begin();
    for (const Stretch& stretch : stretches) {
        const uint16_t shares = shares_of(stretch);
        for (uint16_t share = 0; share < shares; ++share)
            *next++ = {static_cast<const unsigned char*>(stretch.address), stretch.bytes, stretch.format, share,
                       shares};
    }
    ring.run(tasks, queue);
    launch.ring_ = &ring;
    launch.tasks_ = tasks;
    return Refusal::none;
}

}  // namespace lockstep::capture
