#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <thread>
#include <utility>

#include "launch/own_files.hpp"
#include "model/text.hpp"
#include "viewer/options.hpp"
#include "viewer/panels/panels.hpp"
#include "viewer/state/run_pair.hpp"
#include "viewer/ui/window.hpp"

namespace lockstep::viewer {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int exit_trouble = 2;
// ImGui needs a few frames after an event to settle sizes, scrolling and focus.
constexpr int settling_frames = 3;
constexpr double animation_frame_s = 1.0 / 60;
constexpr const char* under_xvfb = "LOCKSTEP_VIEWER_UNDER_XVFB";

double thread_cpu_ms() {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return static_cast<double>(time.tv_sec) * 1e3 + static_cast<double>(time.tv_nsec) / 1e6;
}

void write_text(const std::string& path, const char* mode, const std::string& text) {
    std::FILE* file = std::fopen(path.c_str(), mode);
    if (file == nullptr) throw Error{"cannot write " + path};
    std::fputs(text.c_str(), file);
    std::fclose(file);
}

class Viewer {
public:
    Viewer(const Options& options, Window& window, Clock::time_point start)
        : options_{options},
          window_{window},
          start_{start},
          app_{options.screenshot.empty() ? Settings::load() : Settings{}, [&window] { window.wake(); }} {
        if (options.dark) app_.settings.dark = *options.dark;
        if (!options.describe.empty()) describe::enable();
        if (!options.paths.empty()) app_.open(options.paths, options.wait);
    }

    void take_picture() {
        const int width = options_.width != 0 ? options_.width : 1280;
        const int height = options_.width != 0 ? options_.height : 720;
        window_.draw_off_screen(width, height);
        window_.set_scale(options_.scale != 0 ? options_.scale : height >= 2000 ? 2 : 1);
        wait_for_source();
        if (!apply_start_options()) throw Error{app_.message};
        wait_for_source();
        // The first frame chooses the zoom, for which more messages may have to be read.
        build_frame("");
        wait_for_source();
        for (int frame = 0; frame < settling_frames; ++frame) build_frame("");
        Window::draw();
        Window::save_picture(options_.screenshot);
        write_description();
    }

    void interact(const std::atomic<bool>& terminated) {
        const auto scale = [&] { return options_.scale != 0 ? options_.scale : window_.monitor_scale(); };
        const bool sized = options_.width != 0;
        window_.show(sized ? options_.width : static_cast<int>(app_.settings.window_width * scale()),
                     sized ? options_.height : static_cast<int>(app_.settings.window_height * scale()), !sized);
        Settings saved = app_.settings;
        Clock::time_point previous = Clock::now();
        for (int frames_due = 0; !app_.quitting && !window_.closing() && !terminated;) {
            const bool playing = app_.loaded() && app_.document()->session.playing;
            const bool eager = frames_due > 0 || window_.keyboard.busy();
            const bool stirred = window_.wait_for_events(eager ? 0 : playing ? animation_frame_s : -1);
            if (stirred || window_.keyboard.busy()) frames_due = settling_frames;
            if (frames_due == 0 && !playing) continue;
            frames_due = std::max(0, frames_due - 1);

            const Clock::time_point now = Clock::now();
            const double elapsed_s = std::chrono::duration<double>{now - std::exchange(previous, now)}.count();
            window_.set_scale(scale() * app_.settings.zoom);
            draw_frame(playing ? elapsed_s : 0);
            if (!sized) {
                app_.settings.window_width = ImGui::GetIO().DisplaySize.x / scale();
                app_.settings.window_height = ImGui::GetIO().DisplaySize.y / scale();
            }
            if (frames_due == 0 && !ImGui::IsAnyMouseDown() && app_.settings != saved) (saved = app_.settings).save();
        }
        if (app_.settings != saved) app_.settings.save();
    }

private:
    void wait_for_source() {
        for (app_.update(0); app_.document() != nullptr; app_.update(0)) {
            const Session& session = app_.document()->session;
            if (!session.status().error.empty()) throw Error{session.status().error};
            const RunPair& pair = *app_.document()->pair;
            if (pair.is_open() && !pair.working() && !pair.error().empty()) throw Error{pair.error()};
            const bool busy = !session.status().task.empty() || session.travelling() || pair.working();
            Inspection& inspection = app_.document()->inspection;
            if (session.loaded()) inspection.update(session);
            if (session.status().snapshot.timing && !busy && !inspection.working()) break;
            window_.wait_for_events(-1);
        }
    }

    // Returns false, with a message, if the trace does not have what they ask for.
    bool apply_start_options() {
        if (!app_.loaded() || std::exchange(started_, true)) return true;
        Session& session = app_.document()->session;
        if (options_.finding != 0) session.select_finding(options_.finding);
        if (options_.view) session.view = *options_.view;
        if (!options_.compare.empty()) app_.document()->pair->start(session.paths(), options_.compare);
        if (options_.finding == 0 || session.run().finding(options_.finding) != nullptr) return true;
        app_.tell(fmt::format("{} has no finding {}", session.title(), options_.finding));
        return false;
    }

    void draw_frame(double elapsed_s) {
        if (!window_.dropped_paths.empty()) app_.open(std::exchange(window_.dropped_paths, {}));
        const double update_start_ms = thread_cpu_ms();
        app_.update(elapsed_s);
        apply_start_options();
        app_.shift_held = window_.shift_held();
        const double update_ms = thread_cpu_ms() - update_start_ms;
        // The frame after the one that asked for it has no dialog any more.
        const std::string picture_path = std::exchange(app_.picture_path, {});
        const double build_ms = update_ms + build_frame(window_.keyboard.deliver());
        window_.set_title(app_.loaded() ? printable(app_.document()->session.title()) + " - Lockstep" : "Lockstep");
        Window::draw();
        if (!picture_path.empty()) save_picture(picture_path);
        if (!picture_path.empty() || !app_.picture_path.empty()) window_.wake();
        window_.present();
        write_description();
        if (options_.frame_log.empty()) return;
        const double since_start_s = std::chrono::duration<double>{Clock::now() - start_}.count();
        write_text(options_.frame_log, "a",
                   fmt::format("{:.3f} {:.3f} {:d}\n", since_start_s, build_ms, app_.loaded()));
    }

    void save_picture(const std::string& path) {
        try {
            Window::save_picture(path);
            app_.tell("Saved the picture as " + path);
        } catch (const Error& error) {
            app_.tell(capitalised(error.what()));
        }
    }

    // Returns the CPU time that it took, without the driver's.
    double build_frame(const std::string& key) {
        window_.begin_frame();
        const double start_ms = thread_cpu_ms();
        apply_theme(app_.settings.dark);
        ImGui::NewFrame();
        const int fields_focused = app_.fields_focused;
        draw_main_window(app_, key);
        if (app_.focus != Focus::none || app_.fields_focused != fields_focused) window_.keyboard.pause();
        app_.focus = app_.focus == unmet_focus_ ? Focus::none : app_.focus;
        unmet_focus_ = app_.focus;
        ImGui::Render();
        describe::state("frame", std::to_string(++frames_));
        describe::state("keys", window_.keyboard.busy() ? "pending" : "done");
        description_ = describe::take();
        return thread_cpu_ms() - start_ms;
    }

    void write_description() const {
        if (options_.describe.empty()) return;
        const std::string draft = options_.describe + ".new";
        write_text(draft, "w", description_);
        std::rename(draft.c_str(), options_.describe.c_str());
    }

    const Options& options_;
    Window& window_;
    Clock::time_point start_;
    App app_;
    bool started_ = false;
    Focus unmet_focus_ = Focus::none;  // asked for in the last frame by a field that may have no room
    int64_t frames_ = 0;
    std::string description_;
};

// Returns only if there is no Xvfb to take the picture with.
void restart_under_xvfb(int argc, char** argv) {
    const std::optional<std::string> wrapper = find_program("xvfb-run");
    if (!wrapper || std::getenv(under_xvfb) != nullptr) return;
    std::vector<std::string> words{*wrapper, "--auto-servernum", "--server-args=-screen 0 640x480x24",
                                   own_path("bin/lockstep-viewer")};
    words.insert(words.end(), argv + 1, argv + argc);
    std::vector<char*> arguments;
    arguments.reserve(words.size() + 1);
    for (std::string& word : words) arguments.push_back(word.data());
    arguments.push_back(nullptr);
    setenv(under_xvfb, "1", 1);
    unsetenv("WAYLAND_DISPLAY");
    execv(arguments[0], arguments.data());
}

std::atomic<bool> terminated = false;
std::atomic<Window*> window_to_wake = nullptr;

// Ending in order lets a running replay end its job and remove its files.
void end_in_order_on_signals(Window& window) {
    window_to_wake = &window;
    static int news[2];
    if (pipe2(news, O_CLOEXEC) != 0) return;
    std::thread{[] {
        char signal_number = 0;
        while (read(news[0], &signal_number, 1) != 1) continue;
        terminated = true;
        if (Window* waiting = window_to_wake) waiting->wake();
    }}.detach();
    struct sigaction action {};
    action.sa_flags = SA_RESETHAND | SA_RESTART;
    action.sa_handler = [](int) { [[maybe_unused]] const ssize_t written = ::write(news[1], "", 1); };
    for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
        struct sigaction inherited {};
        sigaction(signal, nullptr, &inherited);
        if (inherited.sa_handler != SIG_IGN) sigaction(signal, &action, nullptr);
    }
}

int run(int argc, char** argv) {
    const Clock::time_point start = Clock::now();
    const Options options = parse_options(argc, argv);
    if (options.help) return std::fputs(usage, stdout) < 0 ? exit_trouble : 0;
    try {
        Window window;
        if (options.probe) return 0;
        Viewer viewer{options, window, start};
        if (!options.screenshot.empty()) {
            viewer.take_picture();
            return 0;
        }
        end_in_order_on_signals(window);
        viewer.interact(terminated);
        window_to_wake = nullptr;
        return 0;
    } catch (const NoDisplay& error) {
        if (!options.screenshot.empty()) restart_under_xvfb(argc, argv);
        const std::string trace = options.paths.empty() ? "TRACE" : shell_quoted(options.paths.front());
        throw Error{fmt::format(
            "{0}. In a terminal, `lockstep check {1}` prints the report and `lockstep watch {1}` "
            "follows a running job. {2}",
            error.what(), trace,
            options.screenshot.empty() ? "The trace is one file, so it also opens on your own machine."
                                       : "For pictures without a display, install Xvfb with xvfb-run, and Mesa.")};
    }
}

}  // namespace
}  // namespace lockstep::viewer

int main(int argc, char** argv) {
    int status = lockstep::viewer::exit_trouble;
    try {
        status = lockstep::viewer::run(argc, argv);
    } catch (const std::exception& error) {
        std::fprintf(stderr, "lockstep: %s\n", lockstep::printable(error.what()).c_str());
    }
    std::fflush(nullptr);
    // A cancelled load may still be running, and must not meet the destructors of statics.
    std::_Exit(status);
}
