#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "store/trace_file.hpp"

namespace lockstep {

struct FoldResult {
    // Every process has ended, the trace is one file, and the spool is gone.
    bool finished = false;
    int64_t processes = 0;
    // Changes whenever a process enters or leaves a call or a wait, and not with mere heartbeats.
    uint64_t activity = 0;
    // Sentences about spool files that are cut, damaged, foreign or too new. Whatever was whole has been folded.
    std::vector<std::string> problems;
    // Those about whole files that do not belong: too new, or of another run. The others are gaps in the trace.
    std::vector<std::string> refusals;
};

// Throws one Error for such problems.
void throw_if_any(const std::vector<std::string>& problems);

// Moves what a spool holds into its trace, and finishes the trace if every process has ended. It may be killed at any
// moment, and any number may run at once. With `job_ended`, processes that left no ending count as killed even where
// that cannot be seen from this host. Throws Error.
FoldResult fold(const std::filesystem::path& trace, bool job_ended = false, const Progress& progress = {});

// Returns when no process is recording any more, or when the time is up.
void wait_for_processes(const std::filesystem::path& trace, double seconds, bool job_ended = false);

// What the headers of a spool's files say. Reading it needs no trace, no disk and next to no memory.
struct SpoolState {
    int64_t processes = 0;
    // As in FoldResult, but up to a heartbeat late.
    uint64_t activity = 0;
    // How often each process has filled its ring, by the key of its file. Unlike the file, this keeps growing.
    std::unordered_map<uint64_t, double> laps;
    // Some process has stopped recording, or its file cannot be read.
    bool has_blind_spot = false;
};
[[nodiscard]] SpoolState spool_state(const std::string& trace);

// For whoever starts a job. While this lives, nobody finishes the trace, since more launches may follow.
class Recording {
public:
    // Claims the name and makes an empty trace. Throws Error if the name is another run's or another program's,
    // unless `replace` is set; a run that is still going on is never replaced.
    Recording(const std::filesystem::path& trace, const std::string& run_id, const std::string& command, bool replace);
    ~Recording();
    Recording(const Recording&) = delete;
    Recording& operator=(const Recording&) = delete;

    // Call it several times a minute until the job is over: other hosts have no other sign that this lives.
    void show_life() const;
    // Follows a spool that has been moved or renamed. Throws Error if it is gone, or no longer named as a spool.
    void follow_spool();
    [[nodiscard]] const std::string& trace() const;
    // Folds what is new, without loading the trace.
    FoldResult step();
    // Whether the last step brought the trace up to date. Another program may have had it locked.
    [[nodiscard]] bool is_up_to_date() const;
    // Call it when the job is over. A TraceFile sees the result at its next refresh.
    FoldResult finish(const Progress& progress = {});

private:
    struct State;
    std::unique_ptr<State> state_;
};

// Throws Error if a job is recording to this trace.
void check_not_recording(const std::filesystem::path& trace);
// Deletes a trace and its spool. Throws Error if they are still being written.
void remove_trace(const std::filesystem::path& trace);

}  // namespace lockstep
