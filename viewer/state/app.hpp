#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "viewer/state/file_picker.hpp"
#include "viewer/state/inspection.hpp"
#include "viewer/state/replayer.hpp"
#include "viewer/state/session.hpp"
#include "viewer/state/settings.hpp"

namespace lockstep::viewer {

class CallValues;
class Exporter;
class RunPair;
class Syntax;

enum class Details : uint8_t { inspector, replay };
enum class StatisticsPage : uint8_t { operation, site, rank, communicator };
enum class Dialog : uint8_t { none, help, open, save_reproducer, go_to, compare, export_run, save_picture, suppress };
enum class Focus : uint8_t { none, filter, dialog, replay_edits };

// A trace with the state of every panel that shows it.
struct Document {
    Document(std::vector<std::string> paths, bool wait, const Wake& wake);
    ~Document();

    Session session;
    Inspection inspection;
    Replayer replayer;
    // These are held by pointer, so that only their own panels depend on them.
    const std::unique_ptr<Syntax> syntax;
    const std::unique_ptr<CallValues> values;
    const std::unique_ptr<RunPair> pair;
    const std::unique_ptr<Exporter> exporter;

    Details details = Details::inspector;
    InspectorPage inspector_page = InspectorPage::source;
    StatisticsPage statistics_page = StatisticsPage::operation;
    int32_t finding_in_view = 0;          // the one that the list last scrolled to
    std::set<int64_t> closed_comms;       // in the communicator tree, by Comm::number
    std::optional<size_t> replayed_rank;  // the one whose values are shown
    bool enlarged = false;                // the Inspector's page, or the Replay panel, has the views' room too
    bool remembered = false;
};

// All that the window shows.
class App {
public:
    App(Settings initial, Wake wake) : settings{std::move(initial)}, wake_{std::move(wake)} {}

    void update(double elapsed_s);
    void open(std::vector<std::string> paths, bool wait = false);
    // Keeps the current trace to go back to.
    void open_replay_trace();
    // Reads the current trace again, and with it the suppressions.
    void reopen();
    void close();
    void show_dialog(Dialog which);
    // A short message in the status bar, until the next key or click.
    void tell(std::string text) { message = std::move(text); }

    // Null on the start page.
    [[nodiscard]] Document* document() const { return documents_.empty() ? nullptr : documents_.back().get(); }
    [[nodiscard]] bool loaded() const { return document() != nullptr && document()->session.loaded(); }
    // Whether two runs side by side take the place of the trace's own panels.
    [[nodiscard]] bool comparing() const;
    [[nodiscard]] bool can_go_back() const { return documents_.size() > 1; }
    [[nodiscard]] bool take_focus(Focus field);

    Settings settings;
    Dialog dialog = Dialog::none;
    FilePicker picker;
    std::string dialog_text;
    std::string dialog_error;
    Focus focus = Focus::none;  // the text field that is to get the keyboard
    int fields_focused = 0;     // how often one has got it
    std::string message;
    std::string picture_path;  // where the next frame is to be saved
    bool shift_held = false;
    bool quitting = false;

private:
    Wake wake_;
    std::vector<std::unique_ptr<Document>> documents_;
};

}  // namespace lockstep::viewer
