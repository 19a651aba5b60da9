#include "cli/open_trace.hpp"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "cli/progress.hpp"
#include "formats/import.hpp"
#include "model/error.hpp"
#include "model/text.hpp"

namespace lockstep::cli {

OpenedTrace::OpenedTrace(const std::string& path, Suppressions suppressions)
    : OpenedTrace{std::vector{path}, std::move(suppressions)} {}

OpenedTrace::OpenedTrace(const std::vector<std::string>& paths, Suppressions suppressions)
    : suppressions_{std::move(suppressions)} {
    for (const std::string& path : paths) {
        std::error_code ignored;
        const bool missing = paths.size() == 1 && !std::filesystem::exists(path, ignored);
        if (path == "-" || !(missing || path.ends_with(".db") || is_trace(path))) continue;
        if (paths.size() > 1)
            throw Error{path + " is a trace, which is checked alone; only logs can be given together"};
        file_.emplace(path, terminal_progress());
        run_ = suppressions_.applied_to(file_->run());
        return;
    }
    ImportSummary summary;
    run_ = suppressions_.applied_to(CheckedRun{import_logs(paths, terminal_progress(), &summary)});
    for (const std::string& note : summary.notes) std::fprintf(stderr, "lockstep: %s\n", printable(note).c_str());
}

void OpenedTrace::refresh() {
    if (file_ && file_->refresh()) run_ = suppressions_.applied_to(file_->run());
}

bool wants_colour(int descriptor) {
    const char* const refusal = std::getenv("NO_COLOR");
    const char* const terminal = std::getenv("TERM");
    return isatty(descriptor) != 0 && (!refusal || *refusal == '\0') &&
           (!terminal || std::string_view{terminal} != "dumb");
}

void print(const std::string& text) {
    if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
        throw Error{std::string{"cannot write to standard output: "} + std::strerror(errno)};
    }
}

}  // namespace lockstep::cli
