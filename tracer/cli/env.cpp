#include <fmt/core.h>

#include <cstdio>

#include "cli/command.hpp"
#include "cli/recording_options.hpp"
#include "cli/suppress_option.hpp"
#include "interface/variables.hpp"
#include "launch/forwarding.hpp"
#include "launch/nccl_profiler.hpp"
#include "launch/tracer_environment.hpp"
#include "model/text.hpp"

namespace lockstep::cli {
namespace {

int print_environment(const RecordingOptions& options, const SuppressOption& suppress) {
    options.validate();
    const std::string suppression_files = suppress.as_variable();
    // The lists are joined when the lines run, so that they can be pasted into a script for another shell.
    for (const auto& [variable, entry, first] : tracer_list_entries()) {
        if (first) {
            fmt::print("export {0}={1}\"${{{0}:+:${0}}}\"\n", variable, shell_quoted(entry));
        } else {
            fmt::print("export {0}=\"${{{0}:+${0}:}}\"{1}\n", variable, shell_quoted(entry));
        }
    }
    const EnvironmentChanges lists = tracer_environment();
    if (lists.contains(nccl_profiler_variable))
        fmt::print("export {0}=\"${{{0}:-{1}}}\"\n", nccl_profiler_variable, preloaded_nccl_profiler);
    JobOptions job{.environment = options.variables()};
    job.environment.insert(lists.begin(), lists.end());
    const std::optional<std::string> advice = forward_to_remote_ranks(job);
    for (const auto& [name, value] : job.environment) {
        if (value && !lists.contains(name)) fmt::print("export {}={}\n", name, shell_quoted(*value));
    }
    if (!suppress.files.empty()) fmt::print("export {}={}\n", variable::suppress, shell_quoted(suppression_files));
    if (advice) fmt::print(stderr, "lockstep: {}\n", printable(*advice));
    return exit_clean;
}

const Command command{"env", "Print the lines that make a batch script record without lockstep run",
                      [](Arguments& arguments) -> Action {
                          static RecordingOptions options;
                          static SuppressOption suppress;
                          options.declare(arguments);
                          suppress.declare(arguments);
                          return [] { return print_environment(options, suppress); };
                      }};

}  // namespace
}  // namespace lockstep::cli
