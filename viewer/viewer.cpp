#include "viewer/viewer.hpp"

#include <fmt/core.h>

#include <chrono>
#include <ctime>
#include <fstream>
#include <utility>

#include "model/error.hpp"
#include "model/text.hpp"
#include "viewer/panels/panels.hpp"
#include "viewer/remote/bookmark.hpp"
#include "viewer/state/far_host.hpp"
#include "viewer/state/run_pair.hpp"
#include "viewer/ui/input.hpp"

namespace lockstep::viewer {
namespace {

using Clock = std::chrono::steady_clock;

// ImGui needs a few frames after an event to settle sizes, scrolling and focus.
constexpr int settling_frames = 3;
constexpr double animation_frame_s = 1.0 / 60;

const Clock::time_point program_start = Clock::now();

double thread_cpu_ms() {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return static_cast<double>(time.tv_sec) * 1e3 + static_cast<double>(time.tv_nsec) / 1e6;
}

class Viewer {
public:
    Viewer(const Options& options, const Settings& settings, Window& window, const std::string& bookmark)
        : options_{options}, window_{window}, app_{settings, [&window] { window.wake(); }} {
        if (options.describe) describe::enable();
        started_ = !bookmark.empty();
        if (started_) comeback_.emplace(app_, bookmark);
        if (!started_ && !options.paths.empty()) app_.open(options.paths, options.wait);
    }

    void take_picture() {
        wait_for_source();
        if (!apply_start_options()) throw Error{app_.message};
        wait_for_source();
        // The first frame chooses the zoom, for which more messages may have to be read.
        build_frame();
        wait_for_source();
        for (int frame = 0; frame < settling_frames; ++frame) build_frame();
        window_.present({.description = description_, .picture_path = options_.screenshot});
    }

    void interact() {
        Settings saved = app_.settings;
        Clock::time_point previous = Clock::now();
        for (int frames_due = 0; !app_.quitting && !window_.closing();) {
            const bool playing = app_.loaded() && app_.document()->session.playing;
            const bool eager = frames_due > 0 || input_.busy();
            const bool stirred = window_.wait_for_events(eager ? 0 : playing ? animation_frame_s : -1);
            input_.add(std::exchange(window_.events, {}));
            if (stirred || input_.busy()) frames_due = settling_frames;
            if (frames_due == 0 && !playing) continue;
            frames_due = std::max(0, frames_due - 1);

            const Clock::time_point now = Clock::now();
            const double elapsed_s = std::chrono::duration<double>{now - std::exchange(previous, now)}.count();
            draw_frame(playing ? elapsed_s : 0);
            if (options_.width == 0) {
                app_.settings.window_width = ImGui::GetIO().DisplaySize.x / scale();
                app_.settings.window_height = ImGui::GetIO().DisplaySize.y / scale();
            }
            if (frames_due == 0 && !ImGui::IsAnyMouseDown() && app_.settings != saved)
                window_.keep(saved = app_.settings);
        }
        if (app_.settings != saved) window_.keep(app_.settings);
    }

private:
    [[nodiscard]] float scale() const { return options_.scale_on(window_.surface().monitor_scale); }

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
            if (window_.closing()) throw Error{"stopped before the picture was taken"};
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
        if (!window_.news.empty()) app_.tell(std::exchange(window_.news, {}));
        const double update_start_ms = thread_cpu_ms();
        app_.update(elapsed_s);
        apply_start_options();
        if (comeback_ && comeback_->advance()) comeback_.reset();
        const double update_ms = thread_cpu_ms() - update_start_ms;
        // The frame after the one that asked for it has no dialog any more.
        const std::string picture_path = std::exchange(app_.picture_path, {});
        const double build_ms = update_ms + build_frame();
        if (!app_.picture_path.empty()) window_.wake();
        const std::string name = app_.loaded() ? printable(with_host(app_.document()->session.title())) + " - " : "";
        window_.present({.title = name + "Lockstep",
                         .cursor = ImGui::GetMouseCursor(),
                         .description = description_,
                         .picture_path = picture_path,
                         .bookmark = comeback_ ? "" : bookmark_of(app_)});
        if (!options_.frame_log.empty()) log_frame(build_ms);
    }

    void log_frame(double build_ms) const {
        const double since_start_s = std::chrono::duration<double>{Clock::now() - program_start}.count();
        std::ofstream log{options_.frame_log, std::ios::app};
        if (!(log << fmt::format("{:.3f} {:.3f} {:d}\n", since_start_s, build_ms, app_.loaded())))
            throw Error{"cannot write " + options_.frame_log};
    }

    // Returns the CPU time that it took, without the driver's.
    double build_frame() {
        window_.begin_frame(scale() * app_.settings.zoom);
        const double start_ms = thread_cpu_ms();
        const std::string key = input_.deliver();
        app_.shift_held = input_.shift_held();
        apply_theme(app_.settings.dark);
        ImGui::NewFrame();
        const int fields_focused = app_.fields_focused;
        draw_main_window(app_, key);
        if (app_.focus != Focus::none || app_.fields_focused != fields_focused) input_.keyboard.pause();
        app_.focus = app_.focus == unmet_focus_ ? Focus::none : app_.focus;
        unmet_focus_ = app_.focus;
        ImGui::Render();
        describe::state("frame", std::to_string(++frames_));
        describe::state("keys", input_.busy() ? "pending" : "done");
        description_ = describe::take();
        return thread_cpu_ms() - start_ms;
    }

    const Options& options_;
    Window& window_;
    App app_;
    Input input_;
    std::optional<Comeback> comeback_;
    bool started_ = false;
    Focus unmet_focus_ = Focus::none;  // asked for in the last frame by a field that may have no room
    int64_t frames_ = 0;
    std::string description_;
};

}  // namespace

void run_viewer(const Options& options, const Settings& settings, Window& window, const std::string& bookmark) {
    Viewer viewer{options, settings, window, bookmark};
    options.screenshot.empty() ? viewer.interact() : viewer.take_picture();
}

}  // namespace lockstep::viewer
