#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "model/trace.hpp"

namespace lockstep {

class CheckedRun;
struct Answer;
struct KeptSource;

// Told how far a long task is, from 0 to 1. It may throw to cancel the task.
using Progress = std::function<void(std::string_view task, double fraction)>;

// A trace on disk, finished or still being recorded. Everything here throws Error.
class TraceFile {
public:
    // Folds and checks what the spool still holds, and fills the view of findings where the file can be written.
    explicit TraceFile(const std::filesystem::path& path, const Progress& progress = {});
    // The same for whoever has just folded.
    struct AsFolded {};
    TraceFile(const std::filesystem::path& path, AsFolded);
    struct SpoolOnly {
        bool job_ended = false;    // until then, a file that cannot be read is left out
        bool newest_only = false;  // each process's latest calls, which take no disk and less memory
    };
    // Reads the spool alone, for when the trace is locked, cannot be written or is too large. Changes neither.
    TraceFile(const std::filesystem::path& path, SpoolOnly wanted);
    TraceFile(TraceFile&&) noexcept;
    TraceFile& operator=(TraceFile&&) noexcept;
    ~TraceFile();

    // These two last until the next refresh. The second loads every call.
    [[nodiscard]] const CheckedRun& run() const;
    [[nodiscard]] const Trace& trace() const;
    // Catches up with a running job, and returns whether anything changed.
    bool refresh();
    // The data behind a Payload's key, unless it was dropped or stripped.
    [[nodiscard]] std::optional<std::vector<std::byte>> read_data(uint64_t key) const;
    // In the order in which the process got them. Those before a dropped call are gone.
    [[nodiscard]] std::vector<Answer> read_answers(ProcessId process) const;
    // The lines around the findings' frames, as they were when the job ran.
    [[nodiscard]] KeptSource read_source() const;

private:
    struct State;
    std::unique_ptr<State> state_;
};

// Whether the path names a Lockstep trace or its spool, as opposed to some other file.
[[nodiscard]] bool is_trace(const std::filesystem::path& path);
// Whether a job has claimed the path, but has yet to write anything that can be opened.
[[nodiscard]] bool is_starting(const std::filesystem::path& path);

// Writes a finished trace, replacing the file at once or not at all.
void write_trace(const std::filesystem::path& path, const Trace& trace, const Progress& progress = {});

}  // namespace lockstep
