#include <fmt/core.h>

#include <memory>

#include "cli/command.hpp"
#include "cli/open_trace.hpp"
#include "debug/rerun.hpp"
#include "model/error.hpp"

namespace lockstep::cli {
namespace {

struct Options {
    std::string trace;
    std::optional<int64_t> rank;
    debug::RerunOptions rerun;
};

int debug_rank(Options options) {
    constexpr const char* example = "Try: lockstep debug job.db --rank 2 -- ./app";
    const std::vector<std::string>& program = options.rerun.program;
    if (!program.empty() && program.front().starts_with('-'))
        throw Error{fmt::format("there is no option {}; see lockstep debug --help", program.front())};
    if (program.empty()) throw Error{fmt::format("there is no program to run. {}", example)};
    if (!options.rank) throw Error{fmt::format("--rank must say which rank to run. {}", example)};
    OpenedTrace opened{options.trace};
    if (opened.file() == nullptr) {
        throw Error{
            fmt::format("{} is another tool's log, which holds no data. Record the job with lockstep run "
                        "--payload full --messages",
                        options.trace)};
    }
    options.rerun.rank = *options.rank;
    options.rerun.say = [](const std::string& text) {
        fmt::print(stderr, "lockstep: {}{}", text, text.ends_with('\n') ? "" : "\n");
    };
    return debug::rerun(*opened.file(), options.rerun);
}

Action declare(Arguments& arguments) {
    const auto options = std::make_shared<Options>();
    arguments.required("TRACE", options->trace, "A trace recorded with --payload full --messages");
    arguments.option("--rank", options->rank, "N", "The rank to run");
    arguments.option("--finding", options->rerun.finding, "N",
                     "Stop before this finding's call; by default the first that blames the rank");
    arguments.choice("--debugger", options->rerun.debugger, {"gdb", "pdb", "none"},
                     "By default pdb for Python, and gdb for all else");
    arguments.flag("--keep-going", options->rerun.keep_going, "Go on where only the data differs from the record");
    arguments.rest("PROGRAM", options->rerun.program, "The rank's own command line, without a launcher");
    return [options] { return debug_rank(*options); };
}

const Command command{"debug", "Run one rank of the program alone in a debugger, fed from the trace", declare};

}  // namespace
}  // namespace lockstep::cli
