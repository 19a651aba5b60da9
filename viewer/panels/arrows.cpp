#include <fmt/core.h>

#include <cmath>

#include "model/text.hpp"
#include "viewer/panels/message_layer.hpp"

namespace lockstep::viewer {
namespace {

// The lanes are cut into cells. A cell with more messages than this shows one for each peer among its first ones.
constexpr ptrdiff_t most_in_a_cell = 8;
constexpr float most_cells = 600;  // in one frame
constexpr float least_cell_width = 18;

ImDrawList& canvas() { return *ImGui::GetWindowDrawList(); }

void paint_arrow(ImVec2 from, ImVec2 to, Colour colour, float thickness) {
    const float length = std::max(1.0F, std::hypot(to.x - from.x, to.y - from.y));
    const float size = px(4) + px(thickness) * 2;
    const ImVec2 back{(from.x - to.x) / length * size, (from.y - to.y) / length * size};
    const ImVec2 neck{to.x + back.x, to.y + back.y};
    // ImGui shifts lines by half a pixel.
    canvas().AddLine({from.x - 0.5F, from.y - 0.5F}, {neck.x - 0.5F, neck.y - 0.5F}, colour, px(thickness));
    canvas().AddTriangleFilled(to, {neck.x + back.y * 0.45F, neck.y - back.x * 0.45F},
                               {neck.x - back.y * 0.45F, neck.y + back.x * 0.45F}, colour);
}

void paint_cross(ImVec2 centre, Colour colour) {
    for (const float rise : {-px(4), px(4)})
        canvas().AddLine({centre.x - px(4), centre.y - rise}, {centre.x + px(4), centre.y + rise}, colour, px(2));
}

Rect around(ImVec2 one, ImVec2 other, float margin) {
    return Rect{std::min(one.x, other.x), std::min(one.y, other.y), std::max(one.x, other.x), std::max(one.y, other.y)}
        .inset(-margin, -margin);
}

std::string told(const Posted& message, bool running) {
    const std::string& path = message.origin->place->path;
    const bool is_plain = message.state == MessageState::done && !message.unmatched && message.short_bytes < 0;
    return fmt::format("Rank {}: {}", message.origin->rank, message.text()) + (path.empty() ? "" : "\n    " + path) +
           (is_plain ? "" : "\n    " + capitalised(message.outcome_text(running)));
}

std::string exchange_tooltip(const Exchange& exchange, bool running) {
    const Posted &send = exchange.send(), &receive = exchange.receive();
    std::string text = exchange_title(exchange);
    for (const Posted* const end : {&send, &receive}) text += *end ? "\n" + told(*end, running) : "";
    if (!exchange.other) return text + (exchange.own.unmatched ? "" : "\nIts other end is not known for certain.");
    if (receive.state != MessageState::done || receive.moment_ns() < send.enter_ns) return text;
    return text + "\nThe receive ended " + duration_text(receive.moment_ns() - send.enter_ns) +
           " after the send began.";
}

}  // namespace

Arrows::Arrows(Session& session, const LaneArea& area)
    : session_{session},
      run_{session.run()},
      area_{area},
      traffic_{session.traffic()},
      placed_(session.lanes().all.size()),
      least_distance_{px(4)} {
    for (const LaneArea::Placed& placed : area.lanes) placed_[session.lanes().lane_of[placed.lane.process]] = &placed;
}

const LaneArea::Placed* Arrows::lane_of(ProcessId process) const {
    const std::vector<uint32_t>& lanes = session_.lanes().lane_of;
    return process < lanes.size() && lanes[process] != no_id ? placed_[lanes[process]] : nullptr;
}

ImVec2 Arrows::point_of(const Posted& message, const LaneArea::Placed& placed) const {
    return {area_.x_of(static_cast<double>(message.moment_ns())), track_of(placed.rect, false).centre().y};
}

Arrows::Line Arrows::line_of(const Exchange& exchange, const LaneArea::Placed& placed) const {
    const Posted& own = exchange.own;
    const ImVec2 here = point_of(own, placed);
    const LaneArea::Placed* const far_lane = exchange.other ? lane_of(exchange.other.process) : nullptr;
    if (far_lane != nullptr && far_lane != &placed) {
        const ImVec2 there = point_of(exchange.other, *far_lane);
        Line line = own.sends() ? Line{here, there} : Line{there, here};
        // A receive that never ended stands where it was posted.
        line.to.x = std::max(line.to.x, line.from.x);
        return line;
    }
    const float reach = std::min(px(18), placed.rect.height() / 2) * (own.peer < own.origin->rank ? -1.0F : 1.0F);
    return own.sends() ? Line{here, {here.x + px(6), here.y + reach}, true}
                       : Line{{here.x - px(6), here.y + reach}, here, true};
}

bool Arrows::is_nearest(const Line& line) {
    if (area_.hovered == nullptr) return false;
    const ImVec2 way{line.to.x - line.from.x, line.to.y - line.from.y};
    const ImVec2 point{ImGui::GetMousePos().x - line.from.x, ImGui::GetMousePos().y - line.from.y};
    const float share =
        std::clamp((point.x * way.x + point.y * way.y) / std::max(1.0F, way.x * way.x + way.y * way.y), 0.0F, 1.0F);
    const float distance = std::hypot(point.x - share * way.x, point.y - share * way.y);
    if (distance >= least_distance_) return false;
    least_distance_ = distance;
    return true;
}

void Arrows::paint() {
    for (const auto list : {&Traffic::OfProcess::exchanges, &Traffic::OfProcess::unmatched}) {
        for (size_t lane = 0; traffic_ != nullptr && lane < area_.lanes.size(); ++lane)
            paint_some(traffic_->processes[area_.lanes[lane].lane.process].*list, area_.lanes[lane]);
    }
    paint_selection();
    paint_marks();
}

// The cells lie at fixed times, so that panning does not change which messages are drawn.
void Arrows::paint_some(const std::vector<Exchange>& exchanges, const LaneArea::Placed& placed) {
    const float cell_width =
        std::max(px(least_cell_width), static_cast<float>(area_.lanes.size()) * area_.plot.width() / most_cells);
    const double cell_ns = std::max(1.0, cell_width / area_.pixels_per_unit());
    const auto cell_of = [&](const Exchange& each) {
        return std::floor(static_cast<double>(each.own.moment_ns()) / cell_ns);
    };
    const double first_cell = std::floor(area_.position_at(area_.plot.left) / cell_ns);
    const double last_cell = std::floor(area_.position_at(area_.plot.right) / cell_ns);
    auto first =
        std::ranges::partition_point(exchanges, [&](const Exchange& each) { return cell_of(each) < first_cell; });
    while (first != exchanges.end() && cell_of(*first) <= last_cell) {
        const auto end = std::partition_point(first, exchanges.end(),
                                              [&](const Exchange& each) { return cell_of(each) == cell_of(*first); });
        const bool crowded = end - first > most_in_a_cell;
        thinned_ = thinned_ || crowded;
        for (auto exchange = first; exchange != (crowded ? first + most_in_a_cell : end); ++exchange) {
            const Posted& own = exchange->own;
            const auto goes_alike = [&](const Exchange& each) {
                return each.own.peer == own.peer && each.own.sends() == own.sends();
            };
            // A send draws the arrow, if it is in view itself.
            const LaneArea::Placed* const sender = exchange->other ? lane_of(exchange->other.process) : nullptr;
            const bool left_to_send = !own.sends() && sender != nullptr && sender != &placed &&
                                      sender->lane.process == exchange->other.process &&
                                      std::floor(static_cast<double>(exchange->other.enter_ns) / cell_ns) >= first_cell;
            if (!left_to_send && (!crowded || std::none_of(first, exchange, goes_alike)))
                paint_one(*exchange, placed, crowded);
        }
        first = end;
    }
}

void Arrows::paint_one(const Exchange& exchange, const LaneArea::Placed& placed, bool crowded) {
    const Posted& own = exchange.own;
    const Line line = line_of(exchange, placed);
    const bool shown = passes(session_.sheet().filter, *own.origin, *own.origin->place);
    if (own.unmatched) {
        const Colour colour = faded(palette().warning, shown ? 1 : 0.2F);
        canvas().AddLine(line.from, line.to, colour, px(1));
        paint_cross(own.sends() ? line.to : line.from, colour);
    } else {
        paint_arrow(line.from, line.to, faded(palette().text, !shown ? 0.1F : crowded ? 0.3F : 0.7F), 1);
    }
    if (describe::enabled()) {
        const std::string peer = own.knows_peer ? std::to_string(own.peer) : "any",
                          self = std::to_string(own.origin->rank);
        describe::drawn(own.unmatched  ? "unmatched"
                        : line.is_stub ? "stub"
                                       : "arrow",
                        own.sends() ? self + " > " + peer : peer + " > " + self, around(line.from, line.to, 1));
    }
    if (shown && is_nearest(line)) hovered_ = &exchange;
}

void Arrows::paint_selection() const {
    const std::shared_ptr<const Exchange>& exchange = session_.selection().exchange;
    const LaneArea::Placed* const placed = exchange ? lane_of(exchange->own.process) : nullptr;
    if (placed == nullptr) return;
    const Line line = line_of(*exchange, *placed);
    paint_arrow(line.from, line.to, palette().accent, 2);
}

void Arrows::paint_marks() {
    const MessageMark* previous = nullptr;
    for (const MessageMark& mark : run_.message_marks) {
        const LaneArea::Placed* const placed = lane_of(mark.message.process);
        const Finding& finding = *run_.finding(mark.finding);
        if (placed == nullptr || (finding.follows != 0 && !session_.show_consequences)) continue;
        const Colour colour = colour_of(finding.severity);
        const ImVec2 point = point_of(mark.message, *placed);
        const bool is_about_pair =
            finding.groups.size() == 2 && finding.kind != Kind::deadlock && finding.kind != Kind::possible_deadlock;
        if (is_about_pair && previous != nullptr && previous->finding == mark.finding)
            canvas().AddLine(point_of(previous->message, *lane_of(previous->message.process)), point, colour, px(2));
        previous = &mark;
        canvas().AddCircle(point, px(8), colour, 0, px(mark.finding == session_.selection().finding ? 3 : 2));
        const Rect ring = around(point, point, px(9));
        describe::drawn("faulty message", mark.message.text(), ring);
        if (area_.hovered != nullptr && ring.contains(ImGui::GetMousePos()) && hovered_mark_ == nullptr)
            hovered_mark_ = &mark;
    }
}

bool Arrows::handle_pointer() {
    if (hovered_mark_ != nullptr) {
        const Finding& finding = *run_.finding(hovered_mark_->finding);
        tooltip(
            fmt::format("Finding {}: {}\n{}", finding.id, finding.title, told(hovered_mark_->message, run_.running)));
        if (area_.clicked) session_.select_finding(finding.id);
        return true;
    }
    if (hovered_ == nullptr) return false;
    tooltip(exchange_tooltip(*hovered_, run_.running));
    if (area_.clicked) session_.select_exchange(*hovered_);
    return true;
}

void Arrows::paint_legend(Rect row) const {
    row = row.inset(px(12), 0);
    const auto name = [&](std::string_view text) {
        row.cut_left(px(4));
        paint_next(row, text, palette().dim, Font::small, 12);
    };
    fill(row.cut_left(px(10)).middle(px(10)), palette().blocked, px(2));
    name("blocked in messages");
    const Rect arrow = row.cut_left(px(18));
    paint_arrow({arrow.left, arrow.centre().y}, {arrow.right, arrow.centre().y}, palette().text, 1);
    name("send to receive");
    paint_cross(row.cut_left(px(10)).centre(), palette().warning);
    name("unmatched");
    const auto lacks_messages = [&](const LaneArea::Placed& placed) {
        const int64_t from_ns = traffic_->processes[placed.lane.process].complete_from_ns;
        return from_ns != no_time && area_.x_of(static_cast<double>(from_ns)) > area_.plot.left;
    };
    if (traffic_ != nullptr && std::ranges::any_of(area_.lanes, lacks_messages)) {
        hatch(row.cut_left(px(22)).middle(px(6)), palette().dim);
        name(traffic_->latest_only ? "messages not read" : "messages not kept");
    }
    const std::string_view note = traffic_ == nullptr                  ? "Reading the messages…"
                                  : thinned_ || traffic_->grain_ns > 0 ? "Only some arrows are drawn; zoom in for all"
                                                                       : "";
    paint_text(row, note, palette().faint, Font::small, Align::right);
}

}  // namespace lockstep::viewer
