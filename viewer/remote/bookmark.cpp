#include "viewer/remote/bookmark.hpp"

#include <cmath>
#include <utility>

#include "viewer/remote/wire.hpp"
#include "viewer/state/loop_layout.hpp"
#include "viewer/state/run_pair.hpp"

namespace lockstep::viewer {

struct Stretch {
    double first = 0;
    double width = 0;
};

struct Bookmark {
    std::vector<std::string> paths;
    std::string compared;
    std::string filter;
    size_t part = 0;
    std::string view;
    std::optional<Stretch> aligned;  // from a column, since the loops before it will be folded again
    std::optional<Stretch> timeline;
    bool folded = false;
    double lane_scroll = 0;
    bool following = false;
    int64_t playhead_ns = 0;
    bool enlarged = false;

    int32_t finding = 0;
    ProcessId process = no_id;
    CallKey call;
    bool place = false;
};

static auto fields(Stretch& it) { return std::tie(it.first, it.width); }
static auto fields(Bookmark& it) {
    return std::tie(it.paths, it.compared, it.filter, it.part, it.view, it.aligned, it.timeline, it.folded,
                    it.lane_scroll, it.following, it.playhead_ns, it.enlarged, it.finding, it.process, it.call.process,
                    it.call.number, it.place);
}

namespace {

// Nothing if the view is going to choose its own.
std::optional<Stretch> stretch_of(const Viewport& viewport) {
    if (!viewport.placed || viewport.reveal != Reveal::none) return std::nullopt;
    return Stretch{viewport.axis.first(), viewport.axis.width()};
}

// The view sets the true limits when it is drawn.
void show(Viewport& viewport, Stretch stretch) {
    viewport = {.reveal = Reveal::none, .placed = true};
    viewport.axis.set_limits(stretch.first, stretch.first + 2 * stretch.width, stretch.width);
    viewport.axis.show(stretch.first, stretch.width);
}

Bookmark mark(const Document& document) {
    const Session& session = document.session;
    const Selection& selection = session.selection();
    Bookmark bookmark{.paths = session.paths(),
                      .compared = document.pair->is_open() ? document.pair->other_path() : "",
                      .filter = session.filter_text(),
                      .part = session.run().part.index,
                      .view = std::string{view_names[static_cast<size_t>(session.view)]},
                      .aligned = stretch_of(session.aligned),
                      .timeline = session.timeline.axis.shows_all() ? std::nullopt : stretch_of(session.timeline),
                      .folded = session.folded(),
                      .lane_scroll = session.lane_scroll,
                      .following = session.following,
                      .playhead_ns = session.playhead_ns,
                      .enlarged = document.enlarged,
                      .finding = selection.finding,
                      .process = selection.process,
                      .place = selection.place.has_value()};
    if (selection.call) bookmark.call = key_of(session.run().trace, selection.call);
    if (bookmark.aligned) {
        double& first = bookmark.aligned->first;
        first += session.loops().column_at(static_cast<uint32_t>(first)) - std::floor(first);
    }
    return bookmark;
}

void select(Session& session, const Bookmark& bookmark) {
    const Trace& trace = session.run().trace;
    const bool known =
        bookmark.process < std::min(trace.processes.size(), session.run().verdict.trace.processes.size());
    if (known && bookmark.place) {
        if (session.selection().process != bookmark.process || !session.selection().place)
            session.select_place(bookmark.process, {});
        return;
    }
    if (!known || bookmark.call.process >= trace.processes.size()) return;
    const CallRef call{bookmark.call.process, trace.processes[bookmark.call.process].index_of(bookmark.call.number)};
    if (call.index == no_id || (session.selection().call == call && session.selection().process == bookmark.process))
        return;
    session.select_call(call, Reveal::jump);
    // The process has no call of its own in that column.
    if (call.process != bookmark.process) session.select_cell(bookmark.process, session.selection().column);
}

void choose_view(Session& session, const Bookmark& bookmark) {
    const auto* view = std::ranges::find(view_names, bookmark.view);
    if (view != std::end(view_names)) session.view = static_cast<View>(view - view_names);
}

void look(Session& session, const Bookmark& bookmark) {
    choose_view(session, bookmark);
    if (session.folded() != bookmark.folded) session.toggle_folding();
    session.lane_scroll = bookmark.lane_scroll;
    session.following = bookmark.following && session.run().running;
    session.seek(bookmark.playhead_ns);
    if (bookmark.timeline) show(session.timeline, *bookmark.timeline);
    if (!bookmark.aligned || bookmark.aligned->first >= static_cast<double>(session.sheet().columns.size())) return;
    LoopLayout& loops = session.loops();
    const auto leftmost = static_cast<uint32_t>(bookmark.aligned->first);
    if (session.selection().column != no_id && !session.following) loops.open_around(session.selection().column);
    if (loops.column_at(loops.position_of(leftmost)) != leftmost) loops.open_around(leftmost);
    show(session.aligned, {bookmark.aligned->first - leftmost + loops.position_of(leftmost), bookmark.aligned->width});
}

}  // namespace

std::string bookmark_of(const App& app) {
    if (app.document() != nullptr && (!app.loaded() || app.can_go_back())) return {};
    Bookmark bookmark = app.loaded() ? mark(*app.document()) : Bookmark{};
    WireWriter writer;
    writer.put(bookmark);
    return std::move(writer.bytes);
}

Comeback::Comeback(App& app, const std::string& bookmark) : app_{app}, bookmark_{std::make_unique<Bookmark>()} {
    WireReader{bookmark}.get(*bookmark_);
    if (!bookmark_->paths.empty()) app.open(bookmark_->paths);
}

Comeback::~Comeback() = default;

bool Comeback::advance() {
    const Bookmark& bookmark = *bookmark_;
    Document* const document = app_.document();
    // The user may have gone elsewhere in the meantime.
    if (document == nullptr || document->session.paths() != bookmark.paths) return true;
    Session& session = document->session;
    if (!session.loaded() || session.travelling() || !session.status().task.empty()) return false;
    if (!std::exchange(part_requested_, true)) {
        if (!bookmark.compared.empty()) document->pair->start(bookmark.paths, bookmark.compared);
        document->enlarged = bookmark.enlarged;
        session.set_filter_text(bookmark.filter);
        // The job that the user was only watching has gone wrong or ended, and opens on its cause as usual.
        if (bookmark.following && bookmark.process == no_id && !session.following) {
            if (session.selection().finding == 0) choose_view(session, bookmark);
            return true;
        }
        if (bookmark.finding != session.selection().finding) {
            bookmark.finding != 0 ? session.select_finding(bookmark.finding) : session.clear_selection();
        }
        if (!bookmark.following && bookmark.part < session.run().part.count) session.go_to_part(bookmark.part);
        session.update(0);
        return advance();
    }
    select(session, bookmark);
    look(session, bookmark);
    return true;
}

}  // namespace lockstep::viewer
