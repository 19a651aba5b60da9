#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/checker/checked_run.hpp"
#include "analysis/suppression.hpp"
#include "store/trace_file.hpp"

namespace lockstep::cli {

// A trace, or another tool's logs read as one: a file, a folder, or "-" for standard input. Throws Error.
class OpenedTrace {
public:
    explicit OpenedTrace(const std::string& path, Suppressions suppressions = {});
    // Several paths are the logs of one job.
    OpenedTrace(const std::vector<std::string>& paths, Suppressions suppressions);

    [[nodiscard]] const CheckedRun& run() const { return *run_; }
    [[nodiscard]] const Excerpt& verdict() const { return *run().verdict(); }
    // Null for logs.
    [[nodiscard]] TraceFile* file() { return file_ ? &*file_ : nullptr; }
    // Catches up with a running job.
    void refresh();

private:
    Suppressions suppressions_;
    std::optional<TraceFile> file_;
    std::optional<CheckedRun> run_;  // without the suppressed findings
};

// Whether to use colour on a file descriptor: on a terminal, unless NO_COLOR is set.
[[nodiscard]] bool wants_colour(int descriptor);

// Writes to standard output. Throws Error if that fails, as on a full disk.
void print(const std::string& text);

}  // namespace lockstep::cli
