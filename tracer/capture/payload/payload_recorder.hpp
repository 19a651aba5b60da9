#pragma once

#include <atomic>
#include <list>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "capture/payload/reading.hpp"
#include "capture/payload/training.hpp"
#include "spool/writer.hpp"

namespace lockstep::capture {

// Fills in the payloads of calls and stores them: at once for host memory, and for a device's when it has delivered.
class PayloadRecorder {
public:
    PayloadRecorder(spool::Writer& writer, Recorder& recorder, uint64_t most_data_bytes, std::string kernel_file);

    // As in Recorder.
    void record_input(Call call, Payload& payload, const Region& input);
    void record_output(Call call, Payload& payload, const Region& output, const Region& input);
    // Stores what devices have delivered. It makes no CUDA call, and waits for nothing but a short lock.
    void collect();

private:
    // A payload that lacks something.
    struct Awaited {
        Payload payload;
        int scans = 0;
        bool has_ended = false;  // no more scans will be queued
    };
    struct QueuedScan {
        uint64_t call = 0;
        bool is_input = false;
        std::vector<Stretch> stretches;  // the blocks, then the training's parameters, then its loss
        size_t blocks = 0;
        int element_bytes = 0;  // 0 if the blocks have types of their own
        Training training;
        Launch launch;
    };

    [[nodiscard]] uint64_t keep_data(const Reading& reading);
    [[nodiscard]] bool launch(QueuedScan& scan, const Region& region);
    void queue(Call call, Payload& payload, const Region& region, bool is_input);
    void end(Call call);
    void deliver(const QueuedScan& scan, std::span<const Scan> results);
    void store(uint64_t call);

    spool::Writer& writer_;
    Recorder& recorder_;
    uint64_t most_data_bytes_;

    DeviceScanner scanner_;
    std::atomic<bool> scanner_failed_ = false;

    std::mutex mutex_;  // never held across a CUDA call, which may block
    std::list<QueuedScan> queued_;
    std::unordered_map<uint64_t, Awaited> awaited_;  // by call
};

}  // namespace lockstep::capture
