#include <unistd.h>

#include <memory>

#include "analysis/report.hpp"
#include "cli/command.hpp"
#include "cli/open_trace.hpp"
#include "cli/suppress_option.hpp"

namespace lockstep::cli {
namespace {

struct Options {
    std::vector<std::string> paths;
    bool json = false;
    bool all = false;
    bool strict = false;
    SuppressOption suppress;
    bool no_suppress = false;
};

int check(const Options& options) {
    const OpenedTrace opened{options.paths, options.no_suppress ? Suppressions{} : options.suppress.read()};
    const auto& [trace, analysis] = opened.verdict();
    const bool has_one_name = options.paths.size() == 1 && options.paths.front() != "-";
    const ReportOptions report{.trace_path = has_one_name ? options.paths.front() : "",
                               .all = options.all,
                               .colour = wants_colour(STDOUT_FILENO)};
    print((options.json ? report_json : report_text)(trace, analysis, report));
    const bool failed =
        analysis.count(Severity::error) > 0 || (options.strict && analysis.count(Severity::warning) > 0);
    return failed ? exit_errors_found : exit_clean;
}

Action declare(Arguments& arguments) {
    auto options = std::make_shared<Options>();
    arguments.required("TRACE", options->paths, "A trace, or one job's logs that `lockstep import` reads");
    arguments.flag("--json", options->json, "Print JSON");
    arguments.flag("--all", options->all, "Also list what merely follows from an earlier finding");
    arguments.flag("--strict", options->strict, "Fail on warnings too");
    options->suppress.declare(arguments);
    arguments.flag("--no-suppress", options->no_suppress, "Hide nothing, whatever the files of suppressions say");
    return [options] { return check(*options); };
}

const Command command{"check", "Report which rank went wrong first, at which call and line", declare};

}  // namespace
}  // namespace lockstep::cli
