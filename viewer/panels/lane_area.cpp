#include "viewer/panels/lane_area.hpp"

#include <cmath>

#include "model/text.hpp"
#include "viewer/panels/device_layer.hpp"
#include "viewer/state/cause.hpp"

namespace lockstep::viewer {
namespace {

constexpr float least_lane_height = 22;
constexpr float most_lane_height = 58;

std::string label_of(const Run& run, const RankLane& lane) {
    return lane.count > 1 ? lane.folded_label : processes_text(run.trace, {&lane.process, 1});
}

// "in Allreduce #38 · 4.2 s", or how it ended.
std::string fate_of(const Run& run, ProcessId id) {
    if (id >= run.verdict.trace.processes.size()) return "running";
    const Process& process = run.verdict.trace.processes[id];
    const Standing& standing = run.standing(id);
    // "crashed with SIGABRT" would not fit.
    if (process.ending.kind == EndKind::crashed) return "crashed: " + signal_name(process.ending.code);
    if (process.ending.kind != EndKind::running) return ending_text(process.ending);
    if (!standing.blocked) return "running";
    const std::string time = duration_text(standing.for_ns);
    if (!process.waits.empty()) return time + " in " + process.waits.front().function;
    return standing.call ? time + " in " + operation_name(run.verdict.trace.fingerprint(standing.call)) : time;
}

}  // namespace

LaneArea::LaneArea(App& app, Rect area, Axis& axis) : app_{app}, session_{app.document()->session}, axis_{axis} {
    const float names_width = std::min(px(170), area.width() * 0.3F);
    minimap = area.cut_bottom(px(22));
    legend = minimap.cut_left(names_width);
    minimap = minimap.inset(0, px(4));
    minimap.cut_right(px(10));
    ruler = area.cut_top(px(36));
    corner = ruler.cut_left(names_width);
    ruler.cut_right(px(10));
    names = area.cut_left(names_width);
    scrollbar_ = area.cut_right(px(10));
    plot = area;
}

float LaneArea::x_of(double position) const {
    // Far outside the window, floats would lose whole pixels.
    const double offset = std::clamp((position - axis_.first()) * pixels_per_unit(), -1e4, plot.width() + 1e4);
    return plot.left + static_cast<float>(std::round(offset));
}

float LaneArea::minimap_x_of(double position) const {
    const double share = (position - axis_.lowest()) / (axis_.highest() - axis_.lowest());
    return minimap.left + std::round(minimap.width() * static_cast<float>(std::clamp(share, 0.0, 1.0)));
}

void LaneArea::handle_mouse() {
    const ImGuiIO& io = ImGui::GetIO();
    const Touch mouse = touch("plot", {plot.left, ruler.top, plot.right, plot.bottom});
    describe::drawn("area", "plot", plot);
    const bool dragged = io.MouseDragMaxDistanceSqr[0] > px(4) * px(4);
    plot_hovered_ = mouse.hovered && !(mouse.held && dragged);
    clicked = mouse.clicked && !dragged;
    if (mouse.held && dragged) {
        axis_.pan(-io.MouseDelta.x / pixels_per_unit());
        session_.lane_scroll -= io.MouseDelta.y / lane_height_;
        session_.following = false;
    }
    const bool over_names = ImGui::IsWindowHovered() && names.contains(io.MousePos);
    if (over_names || (mouse.hovered && app_.shift_held)) {
        session_.lane_scroll -= io.MouseWheel * 3;
    } else if (mouse.hovered && io.MouseWheel != 0) {
        axis_.zoom(std::pow(1.3, io.MouseWheel), position_at(io.MousePos.x));
    }
    if (mouse.hovered && io.MouseWheelH != 0) {
        axis_.pan(-io.MouseWheelH * axis_.width() / 20);
        session_.following = false;
    }
}

void LaneArea::handle_minimap() {
    describe::drawn("area", "minimap", minimap);
    if (!touch("minimap", minimap.inset(0, -px(4))).held || !ImGui::IsMousePosValid()) return;
    const double share = (ImGui::GetMousePos().x - minimap.left) / minimap.size().x;
    axis_.centre(axis_.lowest() + share * (axis_.highest() - axis_.lowest()));
    session_.following = false;
}

void LaneArea::handle_scrollbar(size_t rows) {
    const size_t total = session_.lanes().all.size();
    const auto hidden = static_cast<double>(total - std::min(total, rows));
    const Rect track = scrollbar_.inset(px(2), 0);
    const float length = std::max(px(20), track.height() * static_cast<float>(rows) / static_cast<float>(total));
    const Touch mouse = hidden > 0 ? touch("lanes", scrollbar_) : Touch{};
    if (mouse.held && ImGui::IsMousePosValid()) {
        session_.lane_scroll = hidden * (ImGui::GetMousePos().y - track.top - length / 2) / (track.height() - length);
    }
    session_.lane_scroll = hidden > 0 ? std::clamp(session_.lane_scroll, 0.0, hidden) : 0;
    if (hidden == 0) return;
    const float top = track.top + (track.height() - length) * static_cast<float>(session_.lane_scroll / hidden);
    fill({track.left, top, track.right, top + length}, mouse.hovered ? palette().faint : palette().hovered, px(3));
}

void LaneArea::lay_out(bool reveal_selected_lane) {
    const Lanes& all = session_.lanes();
    const float fair_share = plot.height() / static_cast<float>(std::max<size_t>(1, all.all.size()));
    lane_height_ = std::floor(std::clamp(fair_share, px(least_lane_height), px(most_lane_height)));
    const auto rows = static_cast<size_t>(std::max(1.0F, plot.height() / lane_height_));
    const size_t pinned = std::min(all.pinned, rows / 2);
    handle_mouse();
    handle_minimap();

    const ProcessId selected = session_.selection().process;
    if (reveal_selected_lane && selected != no_id && all.lane_of[selected] != no_id &&
        all.lane_of[selected] >= pinned) {
        const auto lane = static_cast<double>(all.lane_of[selected]);
        session_.lane_scroll =
            std::clamp(session_.lane_scroll, lane + 1 - static_cast<double>(rows), lane - static_cast<double>(pinned));
    }
    handle_scrollbar(rows);

    Rect rest = plot;
    const auto scrolled = static_cast<size_t>(std::lround(session_.lane_scroll));
    for (size_t place = 0; place < std::min(rows, all.all.size()); ++place) {
        const RankLane& lane = all.all[place < pinned ? place : place + scrolled];
        lanes.push_back({lane, session_.sheet().rows[lane.process], rest.cut_top(lane_height_)});
    }
    fill({names.left, corner.top, names.right, legend.bottom}, palette().panel);
    fill({names.left, ruler.bottom - px(1), scrollbar_.right, ruler.bottom}, palette().border);
    const std::string census =
        quantity(std::ssize(all.processes), "rank") +
        (all.all.size() < all.processes.size() ? " in " + quantity(std::ssize(all.all), "lane") : "");
    paint_text(corner.inset(px(8), px(2)).cut_top(px(17)), census, palette().faint, Font::small, Align::right);
    for (const Placed& placed : lanes) {
        if (plot_hovered_ && placed.rect.contains(ImGui::GetMousePos())) hovered = &placed;
        paint_name(placed);
    }
    if (pinned > 0 && lanes.size() > pinned) {
        const float y = lanes[pinned].rect.top;
        fill({names.left, y, plot.right, y + px(1)}, palette().hovered);
    }
}

void LaneArea::paint_name(const Placed& placed) {
    const Run& run = session_.run();
    const RankLane& lane = placed.lane;
    const Finding* blame = run.finding(run.blame[lane.process]);
    const ProcessId selected = session_.selection().process;
    const bool is_selected =
        selected != no_id && session_.lanes().lane_of[selected] == &lane - session_.lanes().all.data();
    Rect rect = placed.rect.between(names.left, names.right);
    const std::string label = label_of(run, lane);
    describe::drawn("lane", label, rect);

    const Touch mouse = touch(label, rect);
    if (blame != nullptr) fill(placed.rect.between(names.left, plot.right), faded(colour_of(blame->severity), 0.08F));
    if (mouse.hovered) fill(rect, faded(palette().text, 0.06F));
    if (is_selected) fill(Rect{rect}.cut_left(px(3)), palette().accent);
    if (mouse.hovered) {
        const Process& process = run.trace.processes[lane.process];
        const std::string where = lane.count > 1 ? quantity(lane.count, "rank") + " that behave alike. Click to unfold."
                                  : process.host.empty() ? ""
                                                         : process.host + ", process " + std::to_string(process.pid);
        tooltip(capitalised(label) + "\n" + run.whereabouts(lane.process) + (where.empty() ? "" : "\n" + where));
    }

    const Rect fold_place = rect.cut_left(px(22));
    const bool can_close = lane.opened_from == lane.process;
    if (lane.count > 1 || can_close)
        paint_icon(fold_place.centre(), can_close ? Icon::open : Icon::closed, palette().faint, 9);
    if (mouse.clicked && (lane.count > 1 || (can_close && fold_place.contains(ImGui::GetMousePos())))) {
        toggled_ = &lane;
    } else if (mouse.clicked) {
        const uint32_t column = session_.selection().column;
        const bool is_held_up = run.cause->halted && run.standing(lane.process).fate != Fate::finished;
        column != no_id && !is_held_up ? session_.select_cell(lane.process, column)
                                       : session_.select_standing(lane.process);
    }

    if (blame != nullptr)
        paint_icon(rect.cut_right(px(26)).centre(), icon_of(blame->severity), colour_of(blame->severity));
    rect.cut_right(px(4));
    const Colour ink = blame != nullptr ? colour_of(blame->severity) : palette().text;
    const Font font = blame != nullptr ? Font::bold : Font::body;
    if (rect.height() >= px(36)) {
        rect = rect.middle(px(34));
        paint_text(rect.cut_top(px(18)), label, ink, font);
        paint_text(rect, fate_of(run, lane.process), palette().faint, Font::small);
    } else {
        paint_next(rect, label, ink, font);
        if (run.running && rect.width() > px(40))
            paint_text(rect, fate_of(run, lane.process), palette().faint, Font::small);
    }
}

// The lanes are rebuilt only once nothing refers to them.
LaneArea::~LaneArea() {
    if (toggled_ != nullptr) session_.toggle_lane(*toggled_);
}

void LaneArea::paint_omission(const Rect& rect, const Omission& omission) const {
    const Rect seen = rect.within(plot);
    if (seen.empty()) return;
    const std::string text = (omission.calls > 0 ? quantity(omission.calls, "call") : "Some calls") + " not shown";
    describe::drawn("omission", text, seen);
    fill(seen, palette().panel);
    hatch(seen, palette().dim);
    const Rect label = seen.inset((seen.width() - text_width(text, Font::small)) / 2 - px(6), 0).middle(px(18));
    if (label.width() < seen.width()) {
        fill(label, palette().panel, px(3));
        paint_text(label, text, palette().text, Font::small, Align::centre);
    }
    if (plot_hovered_ && seen.contains(ImGui::GetMousePos()))
        tooltip(text + "\nThey are in another part of the run, or were dropped to stay within --max-size.");
}

void LaneArea::frame_minimap() const {
    const float left = std::min(minimap_x_of(axis_.first()), minimap.right - px(6));
    const Rect window = minimap.between(left, std::max(minimap_x_of(axis_.last()), left + px(6))).inset(0, -px(2));
    fill(window, faded(palette().text, 0.12F), px(2));
    outline(window, palette().dim, px(1), px(2));
}

bool paint_why_empty(const Session& session, const Rect& area) {
    if (!session.sheet().columns.empty()) return false;
    const bool has_messages = session.run().message_count > 0 && !session.lanes().all.empty();
    if (has_messages && session.view == View::timeline) return false;
    if (has_messages && session.run().call_count == 0) {
        paint_notice(area, "No collective calls", "The Timeline shows the sends and receives.");
    } else if (session.run().call_count > 0 || session.run().message_count > 0) {
        paint_notice(area, "No call passes the filter", "Esc clears the filter; ] and [ choose another communicator.");
    } else if (session.run().running || session.following) {
        paint_notice(area, "No collective calls yet", "They appear here as the job makes them.");
    } else {
        paint_notice(area, "This trace holds no calls", "lockstep doctor tells what would go unrecorded.");
    }
    return true;
}

Colour colour_of(const Run& run, const Mark& mark) {
    const Finding* finding = run.finding(mark.finding);
    return finding != nullptr ? colour_of(finding->severity) : palette().error;
}

std::string call_tooltip(const Session& session, const RankLane& lane, CallRef call, const Mark* mark) {
    const Run& run = session.run();
    std::string text = call_name(run.trace, call);
    const auto add = [&](const std::string& line) { text += line.empty() ? "" : "\n" + line; };
    const Finding* finding = mark != nullptr ? run.finding(mark->finding) : nullptr;
    if (mark != nullptr && mark->kind == MarkKind::missing) {
        add("Not called by " + label_of(run, lane));
    } else {
        const CallFields fields = call_fields(run.trace, call);
        std::string arguments = fields[Field::input].empty() ? fields[Field::output] : fields[Field::input];
        if (!fields[Field::reduce_op].empty()) arguments += "  " + fields[Field::reduce_op];
        if (!fields[Field::root].empty()) arguments += "  root " + fields[Field::root];
        add(arguments);
        add(fields[Field::label]);
        add(fields[Field::module]);
        add(fields[Field::site]);
        const std::string who = "Rank " + std::to_string(run.trace.rank(call));
        const std::string time = duration_text(run.end_ns(call) - run.enter_ns(call));
        const Process& process = run.trace.processes[call.process];
        if (process.exits_known && !run.exit_ns(call)) {
            add(who + (process.ending.kind == EndKind::running ? " has been in it for " + time : " never returned"));
        } else if (process.exits_known && process.times_known) {
            const int64_t waited_ns =
                session.timing() != nullptr ? session.timing()->waited_until_ns(run, call) - run.enter_ns(call) : 0;
            add(who + " took " + time + (waited_ns > 0 ? ", of which it waited " + duration_text(waited_ns) : ""));
        }
    }
    if (mark == nullptr || mark->kind != MarkKind::missing) add(queue_text(run, call));
    if (finding != nullptr) add("Finding " + std::to_string(finding->id) + ": " + finding->title);
    return text;
}

}  // namespace lockstep::viewer
