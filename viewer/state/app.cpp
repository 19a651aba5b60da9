#include "viewer/state/app.hpp"

#include <filesystem>
#include <utility>

#include "viewer/state/call_values.hpp"
#include "viewer/state/exporter.hpp"
#include "viewer/state/far_host.hpp"
#include "viewer/state/run_pair.hpp"
#include "viewer/state/syntax.hpp"

namespace lockstep::viewer {

Document::Document(std::vector<std::string> paths, bool wait, const Wake& wake)
    : session{std::move(paths), wait, wake},
      inspection{wake},
      replayer{wake},
      syntax{std::make_unique<Syntax>()},
      values{std::make_unique<CallValues>(wake)},
      pair{std::make_unique<RunPair>(wake)},
      exporter{std::make_unique<Exporter>(wake)} {}

Document::~Document() = default;

void App::update(double elapsed_s) {
    Document* current = document();
    if (current == nullptr) return;
    current->session.update(elapsed_s);
    if (!current->session.news.empty()) tell(std::exchange(current->session.news, {}));
    current->replayer.update();
    if (std::string news = current->exporter->update(); !news.empty()) tell(std::move(news));
    if (loaded() && !current->remembered && current->session.paths().size() == 1) {
        settings.remember(current->session.paths().front());
        current->remembered = true;
    }
}

void App::open(std::vector<std::string> paths, bool wait) {
    auto opened = std::make_unique<Document>(std::move(paths), wait, wake_);
    documents_.clear();
    documents_.push_back(std::move(opened));
    dialog = Dialog::none;
}

void App::open_replay_trace() {
    const ReplayOutcome* outcome = document()->replayer.outcome();
    if (outcome == nullptr || outcome->result.trace_path.empty()) return;
    documents_.push_back(std::make_unique<Document>(std::vector{outcome->result.trace_path}, false, wake_));
    document()->remembered = true;  // it is gone when the viewer ends
}

void App::reopen() {
    auto again = std::make_unique<Document>(document()->session.paths(), false, wake_);
    again->remembered = true;
    documents_.back() = std::move(again);
}

bool App::comparing() const { return loaded() && document()->pair->is_open(); }

void App::close() {
    if (comparing()) return document()->pair->close();
    if (!documents_.empty()) documents_.pop_back();
}

void App::show_dialog(Dialog which) {
    const std::string stem = loaded() ? std::filesystem::path{document()->session.title()}.stem() : "lockstep";
    if (which == Dialog::save_picture && !far_host.empty()) {
        // It is saved at the desk, whose folders this host cannot list.
        picture_path = stem + ".png";
        return;
    }
    dialog = which;
    dialog_text.clear();
    dialog_error.clear();
    if (which != Dialog::help && which != Dialog::none) focus = Focus::dialog;
    const std::string near = documents_.empty() ? "" : documents_.front()->session.paths().front();
    if (which == Dialog::open || which == Dialog::compare) picker.start(near, "");
    if (which == Dialog::export_run) picker.start(near, stem + std::string{document()->exporter->format.ending});
    if (which == Dialog::save_picture) picker.start(near, stem + ".png");
    if (which == Dialog::save_reproducer) picker.start(near, "reproducer.c");
}

bool App::take_focus(Focus field) {
    if (focus != field) return false;
    focus = Focus::none;
    ++fields_focused;
    return true;
}

}  // namespace lockstep::viewer
