#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "viewer/state/axis.hpp"
#include "viewer/state/lanes.hpp"
#include "viewer/state/source.hpp"

namespace lockstep::viewer {

class LoopLayout;
class StackSampler;

enum class View : uint8_t { aligned, timeline, hang, statistics, playback, stacks };
inline constexpr std::string_view view_names[] = {"Aligned", "Timeline", "Hang", "Statistics", "Playback", "Stacks"};

// Asks for where a process stands or ended, which need not be in a call.
struct PlaceChoice {
    std::optional<size_t> thread;  // in its snapshot; else the one that tells most
    std::optional<Site> frame;     // whose source to show; else the innermost of the user's

    bool operator==(const PlaceChoice&) const = default;
};

// What all views share.
struct Selection {
    ProcessId process = no_id;
    CallRef call;  // the process's own, or a peer's where it has none
    int32_t finding = 0;
    uint32_t column = no_id;                   // no_id if the filter hides the call
    uint32_t anchor_column = no_id;            // the other end of a range
    std::shared_ptr<const Exchange> exchange;  // in place of a call
    std::optional<PlaceChoice> place;          // the call is then the one that the process is in or missed, if any

    [[nodiscard]] bool is_range() const { return column != no_id && anchor_column != no_id && anchor_column != column; }
    bool operator==(const Selection&) const = default;
};

// How far a view has to go to show the selection when it is next drawn.
enum class Reveal : uint8_t { none, scroll, jump };

struct Viewport {
    Axis axis;
    Reveal reveal = Reveal::jump;
    bool placed = false;  // false until the view has chosen its first zoom
};

inline constexpr std::string_view no_such_seq = "No call has that number.";

// One open trace: what is selected, and what is in view.
class Session {
public:
    Session(std::vector<std::string> paths, bool wait, Wake wake);
    ~Session();

    // Takes over what the background has finished, and moves the playback on.
    void update(double elapsed_s);

    [[nodiscard]] const std::vector<std::string>& paths() const { return paths_; }
    [[nodiscard]] std::string title() const;
    [[nodiscard]] const SourceStatus& status() const { return status_; }
    [[nodiscard]] DataReader data_reader() const { return source_.data_reader(); }
    [[nodiscard]] bool loaded() const { return status_.snapshot.run != nullptr; }

    // All below needs a loaded trace.
    [[nodiscard]] const Run& run() const { return *status_.snapshot.run; }
    [[nodiscard]] const Sheet& sheet() const { return *status_.snapshot.sheet; }
    [[nodiscard]] const Timing* timing() const { return status_.snapshot.timing.get(); }
    // The finest that covers the Timeline's view. Null while it is being read, and for a run without messages.
    [[nodiscard]] const Traffic* traffic() const;
    // With the waits for messages, once those are read. Null until there is a Timing.
    [[nodiscard]] const HeatMap* heat_map() const;
    [[nodiscard]] const Lanes& lanes() const { return lanes_; }
    // The Aligned view's axis counts its positions.
    [[nodiscard]] LoopLayout& loops() const { return *loops_; }
    [[nodiscard]] const Selection& selection() const { return selection_; }
    [[nodiscard]] const Finding* selected_finding() const { return run().finding(selection_.finding); }

    [[nodiscard]] Axis& axis() { return (view == View::timeline ? timeline : aligned).axis; }

    // This and select_standing first load the part that has the call.
    void select_finding(int32_t id);
    void select_call(CallRef call, Reveal reveal);
    void select_cell(ProcessId process, uint32_t column, bool extend = false);
    void select_exchange(const Exchange& exchange);
    // Selects the collective that a process is in, or else its place. Of one that has finished, the last call.
    void select_standing(ProcessId process);
    void select_place(ProcessId process, PlaceChoice choice);
    // Of the selected place.
    void select_frame(const Site& frame);
    void clear_selection() { selection_ = {}; }
    void step_finding(int direction);
    void step_call(int direction, bool extend);
    void step_lane(int distance);
    // Looks on the communicator of the filter or the selection, else on the first that has it. False if none has; if
    // other parts must be searched first, `news` says so later.
    bool go_to_seq(int64_t seq);
    void go_to_start();
    // Also follows a running job.
    void go_to_end();
    void go_to_part(size_t index, bool at_its_end = false);
    void step_part(int direction);
    // Whether another part is being loaded.
    [[nodiscard]] bool travelling() const { return on_arrival_ != nullptr; }

    [[nodiscard]] const std::string& filter_text() const { return filter_text_; }
    [[nodiscard]] const std::string& filter_error() const { return filter_error_; }
    [[nodiscard]] CommId only_comm() const { return filter_.only_comm(run().trace); }
    void set_filter_text(std::string text);
    void set_only_comm(CommId comm);

    [[nodiscard]] bool folded() const;
    void toggle_folding();
    // Takes a folded lane apart, or puts it together again.
    void toggle_lane(const RankLane& lane);
    // Folds all loops, or opens them all if they are folded.
    void toggle_loops();

    void seek(int64_t time_ns);
    void toggle_playing();
    void change_speed(double factor) { playback_speed = std::clamp(playback_speed * factor, 1.0 / 4096, 16.0); }
    // Moves the playhead to the next or previous moment at which any rank enters or leaves a call.
    void step_playhead(int direction);

    View view = View::aligned;
    Viewport aligned;
    Viewport timeline;
    bool reveal_stack = true;  // the Stacks view has yet to scroll to the selected rank
    bool all_frames = false;
    double lane_scroll = 0;
    bool following = true;  // keeps a running job's newest calls in view
    bool show_consequences = false;
    int64_t playhead_ns = 0;
    bool playing = false;
    double playback_speed = 1;  // at 1, all that is shown takes 20 s
    std::string news;           // for the status bar

private:
    void adopt(const Snapshot& before);
    void choose_first_view();
    void choose_first_selection();
    void select_cause();
    [[nodiscard]] TimeSpan span_in_view() const;
    void look_closer_if_need_be();
    void travel(PartChoice destination, std::function<void()> on_arrival);
    void travel_to(CallRef call_in_verdict, std::function<void()> on_arrival);
    void tell_source_where_to_stay();
    void carry_place_over(const Snapshot& before);
    void carry_finding_over(const Run& before);
    [[nodiscard]] uint32_t leftmost_column() const;
    void select_finding_here(int32_t id);
    void select_standing_here(ProcessId process);
    [[nodiscard]] Selection standing_of(ProcessId process) const;
    // On that process's lane if it is shown, else on the first.
    void select_column(ProcessId process, size_t column);
    bool select_seq(int64_t seq, std::optional<int64_t> comm_number);
    void select(Selection selection, Reveal reveal);
    [[nodiscard]] uint32_t column_of(const Selection& selection) const;
    void fold_lanes();

    std::vector<std::string> paths_;
    Source source_;
    SourceStatus status_;
    uint64_t awaited_request_ = 0;
    std::function<void()> on_arrival_;
    Lanes lanes_;
    std::unique_ptr<LoopLayout> loops_;
    std::unique_ptr<StackSampler> sampler_;
    Selection selection_;
    bool selected_unasked_ = true;  // the user has not chosen yet, so a new finding may take the selection
    std::optional<bool> fold_;
    std::set<ProcessId> opened_;
    Filter filter_;
    std::string filter_text_;
    std::string filter_error_;
};

}  // namespace lockstep::viewer
