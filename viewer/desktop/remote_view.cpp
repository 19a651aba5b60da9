#include "viewer/desktop/remote_view.hpp"

#include <fmt/core.h>

#include <filesystem>
#include <fstream>
#include <sstream>
#include <utility>

#include "launch/suppression_files.hpp"
#include "model/text.hpp"
#include "viewer/desktop/far_picture.hpp"
#include "viewer/desktop/ssh.hpp"
#include "viewer/ui/describe.hpp"
#include "viewer/ui/theme.hpp"

namespace lockstep::viewer {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using Clock = Link::Clock;

constexpr auto silence_worth_a_notice = 4s;
constexpr auto longest_pause = 60s;
// A link that has held for so long counts as mended.
constexpr auto mended_after = 60s;
// More short-lived logins in a row than this point to a fault that no further one will cure.
constexpr int most_logins = 5;

std::vector<std::string> suppression_texts() {
    std::vector<std::string> texts;
    for (const std::string& path : standing_suppression_files()) {
        const std::ifstream file{path};
        if (!file) throw Error{"cannot read " + path};
        std::ostringstream text;
        text << file.rdbuf();
        texts.push_back(text.str());
    }
    return texts;
}

// The far host chooses no folder here, and replaces no file.
std::string place_for_picture(const std::string& far_path) {
    std::error_code ignored;
    const std::string stem = fs::current_path(ignored) / fs::path{printable(far_path)}.stem();
    std::string path = stem + ".png";
    for (int copy = 2; fs::exists(fs::symlink_status(path, ignored)); ++copy)
        path = fmt::format("{}-{}.png", stem, copy);
    return path;
}

class RemoteView {
public:
    RemoteView(const Options& options, Settings settings, DesktopWindow& window)
        : options_{options}, settings_{std::move(settings)}, window_{window} {}

    void run() {
        connect();
        while (!window_.closing()) {
            window_.wait_for_events(0.25);
            pass_on_input();
            if (ssh_) {
                take_messages();
            } else if (next_try_ && Clock::now() >= *next_try_) {
                connect();
            }
            if (has_picture_ && (window_.needs_repainting || notice() != shown_notice_)) paint();
        }
    }

private:
    void connect() {
        ssh_.reset();
        linked_since_.reset();
        try {
            ssh_.emplace(options_, [this] { window_.wake(); });
        } catch (const Error& error) {
            return lose({error.what()});
        }
        Settings shared = settings_;
        shared.recent.clear();
        ssh_->link().send(
            Request{.host = options_.host,
                    .paths = options_.paths,
                    .compare = options_.compare,
                    .tab = options_.view ? std::string{view_names[static_cast<size_t>(*options_.view)]} : "",
                    .finding = options_.finding,
                    .scale = options_.scale,
                    .sized = options_.width != 0,
                    .wait = options_.wait,
                    .describe = options_.describe,
                    .screenshot = !options_.screenshot.empty(),
                    .patience_s = 2 * options_.timeout_s,
                    .surface = surface_ = window_.surface(),
                    .fonts = window_.fonts(),
                    .settings = shared.text(),
                    .suppressions = suppressions_,
                    .bookmark = bookmark_});
    }

    void lose(const Loss& loss) {
        ssh_.reset();
        if (!has_picture_) throw Error{fmt::format("{}: {}", options_.host, loss.reason)};
        if (linked_since_ && Clock::now() - *linked_since_ > mended_after) failures_ = logins_ = 0;
        linked_since_.reset();
        reason_ = loss.reason;
        next_try_.reset();
        logins_ += loss.outlook == Loss::Outlook::broken ? 1 : 0;
        if (loss.outlook != Loss::Outlook::lasting && logins_ < most_logins)
            next_try_ = Clock::now() + std::min<Clock::duration>(1s * (1 << std::min(failures_++, 6)), longest_pause);
    }

    void pass_on_input() {
        for (const InputEvent& event : std::exchange(window_.events, {})) {
            if (event.kind == InputEvent::Kind::pointer || event.kind == InputEvent::Kind::pointer_gone)
                pointer_ = event;
            if (!shown_notice_.empty() && event.is_press_of("Q", true)) window_.close();
            if (!ssh_ && event.is_press_of("Enter", false)) {
                failures_ = logins_ = 0;
                connect();
            }
            if (!linked_since_) continue;
            // The far host sees the clipboard only when the user pastes.
            if (event.is_press_of("V", true)) ssh_->link().send(Clipboard{window_.clipboard()});
            ssh_->link().send(event);
        }
        const bool dropped = !std::exchange(window_.dropped_paths, {}).empty();
        if (!linked_since_) return;
        Link& link = ssh_->link();
        if (dropped) link.send(Remark{"This window opens only the files of " + options_.host});
        if (!window_.news.empty()) link.send(Remark{"On your own machine: " + std::exchange(window_.news, {})});
        if (const Surface now = window_.surface(); now != std::exchange(surface_, now)) link.send(now);
    }

    void take_messages() {
        const bool ended = ssh_->link().status().ended();
        while (std::optional<LinkMessage> message = ssh_->link().receive()) {
            if (const auto* frame = std::get_if<Frame>(&*message)) {
                try {
                    picture_.replace(*frame);
                } catch (const Error& error) {
                    return lose({error.what(), Loss::Outlook::broken});
                }
                show(frame->caption);
            }
            if (const auto* copied = std::get_if<Clipboard>(&*message)) window_.set_clipboard(copied->text);
            if (const auto* kept = std::get_if<KeptSettings>(&*message)) keep(kept->text);
            if (const auto* farewell = std::get_if<Farewell>(&*message))
                return farewell->error.empty() ? window_.close() : lose({farewell->error});
        }
        if (ended && !window_.closing()) lose(ssh_->find_out_why());
    }

    void show(const Caption& caption) {
        has_picture_ = true;
        if (!linked_since_) {
            linked_since_ = Clock::now();
            ++links_;
            ssh_->link().send(pointer_);
        }
        // The next frame can be on its way while this one is painted.
        ssh_->link().send(Shown{});
        caption_ = caption;
        if (!caption.bookmark.empty()) bookmark_ = caption.bookmark;
        if (!options_.screenshot.empty()) {
            paint(options_.screenshot);
            return window_.close();
        }
        paint(caption.picture_path.empty() ? "" : place_for_picture(caption.picture_path));
    }

    void keep(const std::string& text) {
        settings_ = Settings::parse(text);
        settings_.recent = Settings::load().recent;
        window_.keep(settings_);
    }

    [[nodiscard]] std::string notice() {
        const auto seconds = [](Clock::duration time) { return std::chrono::ceil<std::chrono::seconds>(time).count(); };
        if (linked_since_) {
            const Clock::duration silence = ssh_->link().status().silence;
            if (silence < silence_worth_a_notice) return {};
            return fmt::format("No answer from {} for {} s. This is the last picture.", options_.host,
                               seconds(silence));
        }
        const std::string lost = fmt::format("Lost the link to {}: {}. ", options_.host, printable(reason_));
        if (ssh_) return lost + "Connecting again; if ssh has a question, it is in the terminal.";
        if (!next_try_) return lost + "Press Enter to try again.";
        return lost + fmt::format("Trying again in {} s, or when you press Enter.", seconds(*next_try_ - Clock::now()));
    }

    void paint(const std::string& picture_path = {}) {
        shown_notice_ = picture_path.empty() ? notice() : "";
        window_.begin_frame(options_.scale_on(window_.surface().monitor_scale));
        apply_theme(settings_.dark);
        ImGui::NewFrame();
        picture_.draw(shown_notice_);
        ImGui::Render();
        describe::state("link", linked_since_ ? std::to_string(links_) : "lost");
        window_.present({.title = printable(caption_.title),
                         .cursor = caption_.cursor,
                         .description = caption_.description + describe::take(),
                         .picture_path = picture_path});
    }

    const Options& options_;
    Settings settings_;
    DesktopWindow& window_;
    const std::vector<std::string> suppressions_ = suppression_texts();

    FarPicture picture_;
    bool has_picture_ = false;
    Caption caption_;
    std::string shown_notice_;
    std::string bookmark_;
    Surface surface_;  // as the far host knows it
    InputEvent pointer_{.kind = InputEvent::Kind::pointer_gone};

    std::optional<Ssh> ssh_;
    std::optional<Clock::time_point> linked_since_;  // its first frame
    int links_ = 0;
    std::string reason_;
    std::optional<Clock::time_point> next_try_;
    int failures_ = 0;  // these two since the link was last mended
    int logins_ = 0;
};

}  // namespace

void view_remotely(const Options& options, const Settings& settings, DesktopWindow& window) {
    if (options.describe) describe::enable();
    RemoteView{options, settings, window}.run();
}

}  // namespace lockstep::viewer
