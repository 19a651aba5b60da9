#include "replay/run/torch_job.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "launch/command_line.hpp"
#include "launch/own_files.hpp"
#include "launch/own_mpi_job.hpp"
#include "replay/plan/torch_calls.hpp"

namespace lockstep::replay {
namespace {

// This finds torch without the seconds that its import takes. With -c, the path starts with the working directory.
bool has_torch(const std::string& python) {
    constexpr const char* search =
        "import sys; sys.path[:] = filter(None, sys.path); import importlib.util; "
        "sys.exit(importlib.util.find_spec('torch') is None)";
    return Job{{.command = {python, "-c", search}, .capture_output = true}}.wait().exit_status() == 0;
}

// The Python comes from the user's command or environment. What a trace says of the job's own is never used.
std::string python_with_torch(const RunOptions& options) {
    if (!options.python.empty()) {
        // A launcher's hosts or container may have a Python that is not here.
        if (!options.launcher.empty() || has_torch(options.python)) return options.python;
        throw Error{fmt::format("{} cannot import torch; name a Python that can with --python", options.python)};
    }
    std::vector<std::string> names{"python3"};
    const std::string torchrun = is_torchrun(options.launcher) ? options.launcher[0] : "torchrun";
    if (const std::optional<std::string> found = find_program(torchrun)) {
        names.push_back(std::filesystem::path{*found}.replace_filename("python3"));
    }
    names.push_back(own_path("bin/python3"));
    std::string tried;
    for (const std::string& name : names) {
        const std::optional<std::string> python = find_program(name);
        if (python && has_torch(*python)) return *python;
        if (python && tried.empty()) tried = *python;
    }
    throw Error{
        fmt::format("a replay through torch.distributed needs PyTorch, and {}; name a Python that has it with "
                    "--python",
                    tried.empty() ? "there is no python3 on PATH" : tried + " cannot import torch")};
}

}  // namespace

bool is_torchrun(const std::vector<std::string>& launcher) {
    return !launcher.empty() && base_name(launcher[0]) == "torchrun";
}

JobOptions torch_job_for(const Plan& plan, const RunOptions& options, const std::string& folder,
                         const EnvironmentChanges& of_ranks) {
    TorchCalls{plan}.require_equivalents();
    const std::string ranks = std::to_string(plan.ranks());
    // These two would hide the rank that another launcher gives.
    JobOptions job{.command = options.launcher,
                   .environment = {{"RANK", std::nullopt}, {"WORLD_SIZE", std::nullopt}},
                   .capture_output = true,
                   .own_session = true};
    std::vector<std::string>& command = job.command;
    if (is_torchrun(options.launcher)) {
        command.insert(command.end(), {"--nproc-per-node", ranks, "--no-python"});
    } else if (!options.launcher.empty()) {
        command.insert(command.end(), {"-n", ranks});
    }
    set_for_ranks(command, of_ranks);
    command.insert(command.end(), {python_with_torch(options), own_python_folder() + "/lockstep_replay.py",
                                   own_file("lib/lockstep/replay_torch.so"), folder});
    if (options.launcher.empty()) command.push_back(ranks);
    return job;
}

}  // namespace lockstep::replay
