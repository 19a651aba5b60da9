#include "store/fold.hpp"

#include <memory>

#include "cli/command.hpp"
#include "cli/progress.hpp"

namespace lockstep::cli {
namespace {

Action declare(Arguments& arguments) {
    struct Options {
        std::string trace;
        double wait_seconds = 0;
        bool ended = false;
    };
    const auto options = std::make_shared<Options>();
    arguments.required("TRACE", options->trace, "The trace, or its spool");
    arguments.option("--wait", options->wait_seconds, "SECONDS", "First wait this long for the processes to end");
    arguments.flag("--ended", options->ended, "The job is over: count silent processes on other hosts as killed");
    return [options] {
        wait_for_processes(options->trace, options->wait_seconds, options->ended);
        throw_if_any(fold(options->trace, options->ended, terminal_progress()).problems);
        return exit_clean;
    };
}

const Command command{"fold", "Move what a job's spool holds into its trace", declare};

}  // namespace
}  // namespace lockstep::cli
