// The far end of `lockstep view HOST:TRACE`: the whole viewer without OpenGL, talking to the desk through ssh.
#include <fcntl.h>
#include <fmt/core.h>
#include <pwd.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "interface/variables.hpp"
#include "launch/command_line.hpp"
#include "model/error.hpp"
#include "viewer/headless/far_window.hpp"
#include "viewer/process.hpp"
#include "viewer/state/far_host.hpp"
#include "viewer/viewer.hpp"

namespace lockstep::viewer {
namespace {

constexpr std::chrono::seconds patience_for_request{90};
// A stuck file system must not keep a viewer that no one looks at.
constexpr unsigned int seconds_to_end_in_order = 30;

// No shell has seen the path, so "~" and "~USER" are still to be done.
std::string with_home(const std::string& path) {
    if (!path.starts_with('~')) return path;
    const size_t end = std::min(path.find('/'), path.size());
    if (end == 1) return inherited("HOME", ".") + path.substr(1);
    const passwd* user = getpwnam(path.substr(1, end - 1).c_str());
    return user != nullptr ? user->pw_dir + path.substr(end) : path;
}

// As files that go with this process, and that the programs which it starts can read too.
void adopt_suppressions(const std::vector<std::string>& texts) {
    std::string files = inherited(variable::suppress);
    for (const std::string& text : texts) {
        const int file = memfd_create("suppress", MFD_CLOEXEC);
        if (::write(file, text.data(), text.size()) != std::ssize(text))
            throw Error{std::string{"cannot hold the suppressions: "} + std::strerror(errno)};
        files += fmt::format(":/proc/{}/fd/{}", getpid(), file);
    }
    setenv(variable::suppress, files.c_str(), 1);
}

Options options_of(const Request& request) {
    Options options{.screenshot = request.screenshot ? "screenshot.png" : "",
                    .width = request.sized ? static_cast<int>(request.surface.width) : 0,
                    .scale = request.scale,
                    .finding = request.finding,
                    .compare = with_home(request.compare),
                    .wait = request.wait,
                    .describe = request.describe};
    if (!request.tab.empty()) options.view = view_named(request.tab);
    for (const std::string& path : request.paths) options.paths.push_back(with_home(path));
    return options;
}

void serve(Link& link, Doorbell& doorbell, const Request& request) {
    link.set_patience(std::chrono::seconds{request.patience_s});
    far_host = request.host;
    adopt_suppressions(request.suppressions);
    Settings settings = Settings::parse(request.settings);
    if (!request.screenshot) settings.recent = Settings::load().recent;
    FarWindow window{link, doorbell, request};
    const CloseOnSignals guard{window};
    run_viewer(options_of(request), settings, window, request.bookmark);
    // Only the user's own Quit is to close the desk's window. After a signal, it connects again.
    if (!window.closing()) link.send(Farewell{});
}

int run() {
    if (isatty(STDOUT_FILENO) != 0)
        throw Error{"--serve is for ssh to run; use `lockstep view HOST:TRACE` at your desk"};
    // Neither a library nor a replayed job may get at the link.
    const int input = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3);
    const int output = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(STDERR_FILENO, STDOUT_FILENO);

    Doorbell doorbell;
    Link link{Link::End::far, input, output, patience_for_request, [&doorbell](bool ended) {
                  if (ended) alarm(seconds_to_end_in_order);
                  doorbell.ring();
              }};
    const std::optional<LinkMessage> first = link.wait_for_message();
    if (!first || !std::holds_alternative<Request>(*first)) throw Error{"no viewer spoke at the other end"};
    int status = 0;
    try {
        serve(link, doorbell, std::get<Request>(*first));
    } catch (const std::exception& error) {
        link.send(Farewell{error.what()});
        status = exit_trouble;
    }
    link.wait_until_sent();
    return status;
}

}  // namespace
}  // namespace lockstep::viewer

int main() { lockstep::viewer::exit_after(lockstep::viewer::run); }
