#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "store/kept_source.hpp"
#include "viewer/state/sheet.hpp"
#include "viewer/state/traffic.hpp"

namespace lockstep::viewer {

// Asks for a new frame. Called from any thread.
using Wake = std::function<void()>;
using DataReader = std::function<std::optional<std::vector<std::byte>>(uint64_t key)>;

// A run at one moment, ready to draw.
struct Snapshot {
    std::shared_ptr<const Run> run;  // null until the trace is loaded
    std::shared_ptr<const Sheet> sheet;
    std::shared_ptr<const Timing> timing;           // null for a moment after loading
    std::shared_ptr<const Traffic> traffic;         // likewise, and for a run without messages
    std::shared_ptr<const Traffic> close_up;        // the same for a shorter time, if that was asked for
    std::shared_ptr<const KeptSource> kept_source;  // null for logs
    Pulse pulse;
    uint64_t request = 0;  // the latest request for a part that it answers
};

struct SourceStatus {
    Snapshot snapshot;
    std::string task;  // what is being done; empty when there is nothing to wait for
    double fraction = 0;
    std::string error;               // why loading or following stopped
    std::vector<std::string> notes;  // what an import left out
};

// Loads a trace or imports logs, and follows a running job, on a thread of its own.
class Source {
public:
    // With `wait`, a trace that does not exist yet is waited for.
    Source(std::vector<std::string> paths, bool wait, Wake wake);
    Source(const Source&) = delete;
    Source& operator=(const Source&) = delete;
    // Cancels the work without waiting for it.
    ~Source();

    [[nodiscard]] SourceStatus status() const;
    void set_filter(const Filter& filter);
    // Loads that part, and returns the Snapshot::request that will have it.
    uint64_t request_part(PartChoice choice);
    // Says which part the next refreshes of a running job are to load.
    void stay_on(PartChoice choice);
    // Reads the messages around this view again, so that fewer are left out.
    void look_closer(TimeSpan view);
    // Reads recorded data. It may be used on any thread, also after this object is gone.
    [[nodiscard]] DataReader data_reader() const;

private:
    class Worker;
    std::shared_ptr<Worker> worker_;
};

}  // namespace lockstep::viewer
