#pragma once

#include <optional>
#include <string>

#include "analysis/checker/checked_run.hpp"
#include "store/trace_file.hpp"

namespace lockstep::cli {

// A trace, or another tool's logs read as one: a file, a folder, or "-" for standard input. Throws Error.
class OpenedTrace {
public:
    explicit OpenedTrace(const std::string& path);

    [[nodiscard]] const CheckedRun& run() const { return file_ ? file_->run() : *imported_; }
    [[nodiscard]] const Excerpt& verdict() const { return *run().verdict(); }
    // Null for logs.
    [[nodiscard]] TraceFile* file() { return file_ ? &*file_ : nullptr; }

private:
    std::optional<TraceFile> file_;
    std::optional<CheckedRun> imported_;
};

// Whether to use colour on a file descriptor: on a terminal, unless NO_COLOR is set.
[[nodiscard]] bool wants_colour(int descriptor);

// Writes to standard output. Throws Error if that fails, as on a full disk.
void print(const std::string& text);

}  // namespace lockstep::cli
