#include <unistd.h>

#include <cstdlib>
#include <memory>

#include "cli/command.hpp"
#include "cli/suppress_option.hpp"
#include "interface/variables.hpp"
#include "launch/job.hpp"
#include "launch/own_files.hpp"
#include "model/text.hpp"

namespace lockstep::cli {
namespace {

constexpr std::string_view headless_viewer = "bin/lockstep-headless-viewer";

struct ViewOptions {
    std::vector<std::string> paths;
    std::string screenshot, size, scale, theme, tab, finding, compare, ssh, remote_command, timeout;
    bool serve = false;
    SuppressOption suppress;
};

// The viewer is a program of its own, so that this one runs where there is no OpenGL.
std::string find_viewer(const ViewOptions& options) {
    const std::string trace = options.paths.empty() ? "TRACE" : shell_quoted(options.paths.front());
    const std::string instead = ". In a terminal, `lockstep check " + trace +
                                "` prints the report and `lockstep watch " + trace + "` follows a running job.";
    std::string viewer = own_path("bin/lockstep-viewer");
    if (access(viewer.c_str(), X_OK) != 0) {
        const bool serves = access(own_path(headless_viewer).c_str(), X_OK) == 0;
        throw Error{"this Lockstep was built without the viewer" +
                    std::string{serves ? "'s window, which `lockstep view HOST:TRACE` opens on your own machine" : ""} +
                    instead};
    }

    // If a library is missing, only the loader gets to say so.
    Job trial{{.command = {viewer, "--help"}, .capture_output = true}};
    if (trial.wait().exit_status() == 0) return viewer;
    const std::string complaint = trial.standard_error();
    throw Error{"the viewer cannot start here (" + complaint.substr(0, complaint.find('\n')) + ")" + instead};
}

[[noreturn]] void serve() {
    const std::string viewer = own_path(headless_viewer);
    if (access(viewer.c_str(), X_OK) != 0) {
        throw Error{
            "this Lockstep was built without the viewer. Build it where Dear ImGui is installed; "
            "-DLOCKSTEP_VIEWER=HEADLESS needs no OpenGL"};
    }
    become({viewer}, {});
}

int view(const ViewOptions& options) {
    if (options.serve) serve();
    setenv(variable::suppress, options.suppress.as_variable().c_str(), 1);
    std::vector<std::string> words{find_viewer(options)};
    for (const auto& [name, value] : {std::pair{"--screenshot=", options.screenshot},
                                      {"--size=", options.size},
                                      {"--scale=", options.scale},
                                      {"--theme=", options.theme},
                                      {"--tab=", options.tab},
                                      {"--finding=", options.finding},
                                      {"--compare=", options.compare},
                                      {"--ssh=", options.ssh},
                                      {"--remote-command=", options.remote_command},
                                      {"--timeout=", options.timeout}}) {
        if (!value.empty()) words.push_back(name + value);
    }
    words.emplace_back("--");
    words.insert(words.end(), options.paths.begin(), options.paths.end());
    become(words, {});
}

Action declare(Arguments& arguments) {
    const auto options = std::make_shared<ViewOptions>();
    arguments.option("TRACE", options->paths, "",
                     "A trace, finished or still being recorded, or logs to import. HOST:TRACE is one on another host");
    arguments.option("--screenshot", options->screenshot, "FILE.png", "Save a picture and exit; needs no display");
    arguments.option("--size", options->size, "WIDTHxHEIGHT", "The size of the window or picture, in pixels");
    arguments.option("--scale", options->scale, "FACTOR", "The size of text and controls; by default the monitor's");
    arguments.choice("--theme", options->theme, {"dark", "light"}, "The colours");
    arguments.choice("--tab", options->tab, {"aligned", "timeline", "hang", "statistics", "playback", "stacks"},
                     "The view to start in");
    arguments.option("--finding", options->finding, "N", "The finding to start at; by default the first");
    arguments.option("--compare", options->compare, "OTHER", "Show this run beside it, at their first difference");
    options->suppress.declare(arguments);
    arguments.option("--ssh", options->ssh, "COMMAND", "For HOST:TRACE, ssh and its options; by default ssh");
    arguments.option("--remote-command", options->remote_command, "TEXT",
                     "What starts Lockstep in HOST's shell; by default lockstep");
    arguments.option("--timeout", options->timeout, "SECONDS",
                     "Connect again when HOST has been silent for so long; by default 30");
    arguments.flag("--serve", options->serve, "Be the far end of HOST:TRACE; ssh runs this for you");
    return [options] { return view(*options); };
}

const Command command{"view", "Show a trace or a running job in a window", declare};

}  // namespace
}  // namespace lockstep::cli
