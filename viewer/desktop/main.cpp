#include <fmt/core.h>

#include <cstdio>
#include <cstdlib>

#include "launch/job.hpp"
#include "launch/own_files.hpp"
#include "model/text.hpp"
#include "viewer/desktop/remote_view.hpp"
#include "viewer/process.hpp"
#include "viewer/viewer.hpp"

namespace lockstep::viewer {
namespace {

constexpr const char* under_xvfb = "LOCKSTEP_VIEWER_UNDER_XVFB";

// Returns only if there is no Xvfb to take the picture with.
void restart_under_xvfb(int argc, char** argv) {
    const std::optional<std::string> wrapper = find_program("xvfb-run");
    if (!wrapper || std::getenv(under_xvfb) != nullptr) return;
    std::vector<std::string> words{*wrapper, "--auto-servernum", "--server-args=-screen 0 640x480x24",
                                   own_path("bin/lockstep-viewer")};
    words.insert(words.end(), argv + 1, argv + argc);
    become(words, {{under_xvfb, "1"}, {"WAYLAND_DISPLAY", std::nullopt}});
}

std::string advice_without_display(const Options& options) {
    const std::string trace = options.paths.empty() ? "TRACE" : shell_quoted(options.paths.front());
    return fmt::format(
        "In a terminal{0}, `lockstep check {1}` prints the report and `lockstep watch {1}` follows a running job. {2}",
        options.host.empty() ? "" : " on " + options.host, trace,
        options.screenshot.empty() ? "On your own machine, `lockstep view HOST:TRACE` shows the window over ssh."
                                   : "For pictures without a display, install Xvfb with xvfb-run, and Mesa.");
}

int run(int argc, char** argv) {
    const Options options = parse_options(argc, argv);
    if (options.help) return std::fputs(usage, stdout) < 0 ? exit_trouble : 0;
    Settings settings = options.screenshot.empty() ? Settings::load() : Settings{};
    if (options.dark) settings.dark = *options.dark;
    try {
        DesktopWindow window{options, settings};
        if (options.probe) return 0;
        std::optional<CloseOnSignals> guard;
        if (options.screenshot.empty()) guard.emplace(window);
        options.host.empty() ? run_viewer(options, settings, window) : view_remotely(options, settings, window);
        return 0;
    } catch (const NoDisplay& error) {
        if (!options.screenshot.empty()) restart_under_xvfb(argc, argv);
        throw Error{fmt::format("{}. {}", error.what(), advice_without_display(options))};
    }
}

}  // namespace
}  // namespace lockstep::viewer

int main(int argc, char** argv) {
    lockstep::viewer::exit_after([&] { return lockstep::viewer::run(argc, argv); });
}
