#include "formats/diff.hpp"

#include "cli/command.hpp"
#include "cli/data_reader.hpp"
#include "cli/open_trace.hpp"

namespace lockstep::cli {
namespace {

struct Options {
    std::string a;
    std::string b;
    std::vector<std::string> ignored;
    bool json = false;
};

int run_diff(const Options& options) {
    OpenedTrace opened_a{options.a};
    const std::shared_ptr<const Excerpt> first = opened_a.run().whole();
    OpenedTrace opened_b{options.b};
    const std::shared_ptr<const Excerpt> second = opened_b.run().whole();
    const NamedTrace a{options.a, first->trace, data_reader_of(opened_a)};
    const NamedTrace b{options.b, second->trace, data_reader_of(opened_b)};
    RunDifference difference = diff_runs(a.trace, first->analysis, b.trace, options.ignored);
    compare_values(a, b, difference);
    print(options.json ? diff_json(a, b, difference) : diff_text(a, b, difference));
    return difference.same() ? exit_clean : exit_errors_found;
}

Action declare(Arguments& arguments) {
    auto options = std::make_shared<Options>();
    arguments.required("A", options->a, "A trace, or logs that import reads");
    arguments.required("B", options->b, "The run to compare it with");
    arguments.option("--ignore", options->ignored, "FILE:LINE", "Leave out the calls at this line; may be repeated");
    arguments.flag("--json", options->json, "Print JSON");
    return [options] { return run_diff(*options); };
}

const Command command{"diff", "Find the first call at which two runs differ; exits with 1 if they do", declare};

}  // namespace
}  // namespace lockstep::cli
