#include "formats/import.hpp"

#include <fmt/core.h>

#include "cli/command.hpp"
#include "cli/open_trace.hpp"
#include "cli/progress.hpp"
#include "cli/suppress_option.hpp"
#include "model/error.hpp"
#include "model/text.hpp"

namespace lockstep::cli {
namespace {

namespace fs = std::filesystem;

struct Options {
    std::vector<std::string> paths;
    std::string output;
    bool force = false;
};

// An earlier import can be made again from its logs. Anything else might be the only copy.
void check_output(const Options& options) {
    std::error_code error;
    for (const std::string& path : options.paths) {
        if (fs::equivalent(path, options.output, error)) {
            throw Error{options.output + " is an input; give -o another name"};
        }
    }
    if (!fs::exists(options.output, error)) return;
    if (!fs::is_regular_file(options.output, error))
        throw Error{options.output + " is not a file; give -o a file's name"};
    if (options.force || fs::is_empty(options.output, error)) return;
    if (is_trace(options.output) && !TraceFile{options.output}.run().verdict()->trace.source.empty()) return;
    throw Error{options.output + " exists and is no earlier import; give -o another name, or add --force"};
}

std::string counted(int64_t count, std::string_view noun) {
    return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

int run_import(const Options& options) {
    check_output(options);
    const Suppressions suppressions = SuppressOption{}.read();
    ImportSummary summary;
    const Trace trace = import_logs(options.paths, terminal_progress(), &summary);
    write_trace(options.output, trace, terminal_progress());
    const TraceFile file{options.output};
    const CheckedRun shown = suppressions.applied_to(file.run());
    const Analysis& analysis = shown.verdict()->analysis;

    print(fmt::format("Imported {} of {} from {} ({}).\n", counted(trace.call_count(), "call"),
                      counted(trace.rank_count(), "rank"), counted(summary.files, "file"), trace.source));
    if (summary.skipped_lines > 0)
        print(fmt::format("Skipped {} of {} lines.\n", summary.skipped_lines, summary.lines));
    for (const std::string& note : summary.notes) print("note: " + printable(note) + "\n");
    print(fmt::format("Found {} and {}.\nnext: lockstep check {}\n", counted(analysis.count(Severity::error), "error"),
                      counted(analysis.count(Severity::warning), "warning"), printable(shell_quoted(options.output))));
    return exit_clean;
}

Action declare(Arguments& arguments) {
    auto options = std::make_shared<Options>();
    arguments.required("PATH", options->paths, "Files, folders, or - for standard input");
    arguments.required("-o,--output", options->output, "The trace to write");
    arguments.flag("--force", options->force, "Replace the output even if it is no earlier import");
    return [options] { return run_import(*options); };
}

const Command command{"import", "Make a trace from PyTorch's or NCCL's logs, or Flight Recorder dumps", declare};

}  // namespace
}  // namespace lockstep::cli
