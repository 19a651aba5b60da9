#include "store/merge.hpp"

#include <cstdio>
#include <memory>

#include "cli/command.hpp"
#include "cli/progress.hpp"
#include "model/text.hpp"
#include "store/fold.hpp"

namespace lockstep::cli {
namespace {

Action declare(Arguments& arguments) {
    struct Options {
        std::vector<std::string> inputs;
        std::string output;
        bool force = false;
    };
    const auto options = std::make_shared<Options>();
    arguments.required("PATH", options->inputs, "Each host's spool or trace, or a folder that holds some");
    arguments.required("-o,--output", options->output, "The trace to write");
    arguments.flag("--force", options->force, "Replace the output, and join inputs that look like different jobs");
    return [options] {
        const MergeResult merged = merge_traces(options->inputs, options->output, options->force, terminal_progress());
        const std::string summary = printable(options->output) + ": " + std::to_string(merged.calls) + " calls of " +
                                    std::to_string(merged.processes) +
                                    (merged.processes == 1 ? " process" : " processes") + " on " +
                                    std::to_string(merged.hosts) + (merged.hosts == 1 ? " host" : " hosts");
        std::puts(summary.c_str());
        throw_if_any(merged.problems);
        return exit_clean;
    };
}

const Command command{"merge", "Join the spools or traces that a job's hosts recorded apart", declare};

}  // namespace
}  // namespace lockstep::cli
