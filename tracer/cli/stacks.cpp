#include <memory>

#include "analysis/stack_tree.hpp"
#include "cli/command.hpp"
#include "cli/job_watch.hpp"
#include "cli/open_trace.hpp"
#include "store/fresh_samples.hpp"

namespace lockstep::cli {
namespace {

struct Options {
    std::string path;
    bool all = false;
    bool json = false;
    double wait_seconds = 10;
};

int show_stacks(const Options& options) {
    if (const int64_t silent = request_samples(options.path, options.wait_seconds); silent > 0) {
        say("warning: " + std::to_string(silent) + (silent == 1 ? " process has" : " processes have") +
            " not answered, so some stacks may be old");
    }
    const OpenedTrace opened{options.path};
    const auto& [trace, analysis] = opened.verdict();
    print((options.json ? stacks_json : stack_tree_text)(trace, analysis, options.all));
    return exit_clean;
}

Action declare(Arguments& arguments) {
    auto options = std::make_shared<Options>();
    arguments.required("TRACE", options->path, "The trace of a running or finished job");
    arguments.flag("--all", options->all, "Show every frame, thread and branch");
    arguments.flag("--json", options->json, "Print JSON");
    arguments.option("--wait", options->wait_seconds, "SECONDS", "How long to wait for a running job's stacks (10)");
    return [options] { return show_stacks(*options); };
}

const Command command{"stacks", "Show where every rank is, merged into a tree", declare};

}  // namespace
}  // namespace lockstep::cli
