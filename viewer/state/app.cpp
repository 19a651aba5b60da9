#include "viewer/state/app.hpp"

#include <utility>

namespace lockstep::viewer {

void App::update(double elapsed_s) {
    Document* current = document();
    if (current == nullptr) return;
    current->session.update(elapsed_s);
    if (!current->session.news.empty()) tell(std::exchange(current->session.news, {}));
    current->replayer.update();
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

void App::close() {
    if (!documents_.empty()) documents_.pop_back();
}

void App::show_dialog(Dialog which) {
    dialog = which;
    dialog_text.clear();
    dialog_error.clear();
    if (which != Dialog::help && which != Dialog::none) focus = Focus::dialog;
    const std::string near = documents_.empty() ? "" : documents_.front()->session.paths().front();
    if (which == Dialog::open) picker.start(near, "");
    if (which == Dialog::save_reproducer) picker.start(near, "reproducer.c");
}

bool App::take_focus(Focus field) {
    if (focus != field) return false;
    focus = Focus::none;
    ++fields_focused;
    return true;
}

}  // namespace lockstep::viewer
