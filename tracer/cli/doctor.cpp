#include <fmt/core.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cstring>

#include "cli/command.hpp"
#include "cli/recording_options.hpp"
#include "launch/command_line.hpp"
#include "launch/coverage.hpp"
#include "launch/own_files.hpp"
#include "launch/tracer_environment.hpp"
#include "model/text.hpp"

namespace lockstep::cli {
namespace {

bool exists(const std::string& path) { return access(path.c_str(), R_OK) == 0; }

// Loads the tracer into this very program, which shows a missing dependency.
void inspect_tracer(Coverage& coverage) {
    Job loaded{{.command = {own_file("bin/lockstep"), "--version"},
                .environment = tracer_environment(),
                .capture_output = true}};
    if (loaded.wait().exit_status() == 0 && loaded.standard_error().empty()) {
        coverage.facts.push_back("tracer: " + own_path("lib/liblockstep.so"));
    } else {
        const std::string complaint = loaded.standard_error();
        coverage.obstacles.push_back("The tracer does not load: " + complaint.substr(0, complaint.find('\n')));
    }
}

std::string viewer_state() {
    const std::string viewer = own_path("bin/lockstep-viewer");
    if (!exists(viewer))
        return exists(own_path("bin/lockstep-headless-viewer")) ? "only for `lockstep view HOST:TRACE`" : "not built";
    Job probe{{.command = {viewer, "--probe"}, .capture_output = true}};
    const bool opens = probe.wait_for(std::chrono::seconds{10}).value_or(JobStatus{.code = 1}).exit_status() == 0;
    return opens ? viewer : viewer + ", but it cannot open a window here";
}

Coverage inspect_installation() {
    Coverage coverage;
    try {
        inspect_tracer(coverage);
    } catch (const Error& error) {
        coverage.obstacles.emplace_back(error.what());
    }
    for (const MpiAbi& abi : mpi_abis) {
        coverage.facts.push_back(
            fmt::format("back end for {}: {}", abi.title, has_back_end(abi) ? "yes" : "not built"));
    }
    if (const std::string python = own_python_folder(); exists(python + "/site/sitecustomize.py")) {
        coverage.facts.push_back("Python hooks: " + python);
    } else {
        coverage.obstacles.push_back(
            fmt::format("The Python hooks are missing from {}, so torch.distributed goes untraced.", python));
    }
    coverage.facts.push_back("viewer: " + viewer_state());
    return coverage;
}

void inspect_trace_folder(const std::string& trace, Coverage& coverage) {
    const size_t slash = trace.rfind('/');
    const std::string folder = slash == std::string::npos ? "./" : trace.substr(0, slash + 1);
    struct statvfs disk {};
    if (access(folder.c_str(), W_OK) != 0 || statvfs(folder.c_str(), &disk) != 0) {
        coverage.obstacles.push_back(fmt::format("No trace can be written in {}: {}. Name another folder with -o.",
                                                 folder, std::strerror(errno)));
        return;
    }
    const auto free_bytes = static_cast<int64_t>(disk.f_bavail * disk.f_frsize);
    coverage.facts.push_back(fmt::format("traces go to {}, where {} are free", folder, bytes_text(free_bytes)));
}

Coverage inspect_surroundings() {
    Coverage coverage;
    for (const char* launcher : {"mpirun", "srun", "torchrun"}) {
        coverage.facts.push_back(fmt::format("{}: {}", launcher, find_program(launcher).value_or("not on PATH")));
    }
    RecordingOptions options;
    try {
        options.inherit();
        options.validate();
    } catch (const Error& error) {
        coverage.obstacles.emplace_back(error.what());
    }
    inspect_trace_folder(options.trace, coverage);
    return coverage;
}

size_t print_section(const std::string& title, const Coverage& coverage) {
    fmt::print("{}\n", printable(title));
    for (const std::string& fact : coverage.facts) fmt::print("  {}\n", printable(fact));
    for (const std::string& obstacle : coverage.obstacles) fmt::print("  problem: {}\n", printable(obstacle));
    return coverage.obstacles.size();
}

int examine(const std::vector<std::string>& command) {
    if (!command.empty() && !find_program(command[0]) && !exists(command[0])) {
        throw Error{fmt::format("there is no program or script '{}'", command[0])};
    }
    size_t problems = print_section("Lockstep", inspect_installation());
    problems += print_section("This machine", inspect_surroundings());
    if (!command.empty()) {
        Coverage coverage = inspect_command(command);
        inspect_python_packages(command, coverage);
        problems += print_section(command_text(command), coverage);
    }
    if (problems > 0) {
        fmt::print("\n{} {} found.\n", problems, problems == 1 ? "problem" : "problems");
        return exit_errors_found;
    }
    fmt::print("\nNo problem found.{}\n", command.empty() ? " To check a program too: lockstep doctor PROGRAM" : "");
    return exit_clean;
}

const Command command{"doctor", "Say what Lockstep finds here, and what in a program would go untraced",
                      [](Arguments& arguments) -> Action {
                          static std::vector<std::string> words;
                          arguments.rest("PROGRAM", words, "A program or script, or a job's whole command line");
                          return [] { return examine(words); };
                      }};

}  // namespace
}  // namespace lockstep::cli
