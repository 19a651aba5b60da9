// Ranks down, collectives across. However many calls are in view, at most one shape is drawn for every few pixels.
#include <cmath>
#include <unordered_map>
#include <utility>

#include "analysis/listing.hpp"
#include "viewer/panels/lane_area.hpp"

namespace lockstep::viewer {
namespace {

constexpr float usual_cell_width = 116;
constexpr float widest_cell = 260;
constexpr float narrowest_cell = 7;  // below this, adjacent cells merge into bars
constexpr float narrowest_cell_with_text = 44;
constexpr float most_cells = 12000;  // in one frame, which only a huge window reaches
constexpr float most_cells_with_text = 2500;

// The names that Lockstep gives to unnamed communicators start with MPI_COMM_WORLD, which is too long for the ruler.
std::string short_name(const Comm& comm) {
    constexpr std::string_view world = "MPI_COMM_WORLD";
    return comm.name.starts_with(world) ? "world" + comm.name.substr(world.size()) : comm.name;
}

class AlignedView {
public:
    AlignedView(App& app, const Rect& area)
        : app_{app},
          session_{app.document()->session},
          run_{session_.run()},
          sheet_{session_.sheet()},
          axis_{session_.aligned.axis},
          area_{app, area, axis_} {}

    void draw() {
        const Reveal reveal = place_axis();
        area_.lay_out(reveal != Reveal::none);
        cell_width_ = static_cast<float>(area_.pixels_per_unit());
        first_ = static_cast<uint32_t>(axis_.first());
        end_ = static_cast<uint32_t>(
            std::min<double>(std::ceil(axis_.last()), static_cast<double>(sheet_.columns.size())));
        const auto cells = static_cast<float>(axis_.width()) * static_cast<float>(area_.lanes.size());
        separate_ = cell_width_ >= px(narrowest_cell) && cells <= most_cells;
        with_text_ = cell_width_ >= px(narrowest_cell_with_text) && cells <= most_cells_with_text;
        {
            const Clip clip{{area_.plot.left, area_.ruler.top, area_.plot.right, area_.plot.bottom}};
            paint_selection_band();
            paint_ruler();
            for (const LaneArea::Placed& lane : area_.lanes) paint_lane(lane);
            for (const LaneArea::Placed& lane : area_.lanes) paint_omissions(lane);
            paint_selected_cell();
        }
        paint_minimap();
        handle_pointer();
    }

private:
    Reveal place_axis() {
        Viewport& viewport = session_.aligned;
        const double width = area_.plot.size().x;
        const auto columns = static_cast<double>(sheet_.columns.size());
        const double usual = std::max(1.0, std::round(width / px(usual_cell_width)));
        axis_.set_limits(0, columns, width / px(widest_cell), usual);
        const bool first_time = !std::exchange(viewport.placed, true);
        if (first_time) axis_.show(0, usual);
        const Reveal reveal = std::exchange(viewport.reveal, Reveal::none);
        const double column = session_.selection().column;
        if (session_.following) {
            axis_.reveal(columns - 1, columns);
        } else if (column != no_id && reveal == Reveal::jump) {
            const bool legible = axis_.width() <= width / px(narrowest_cell_with_text);
            if (first_time || !legible || column < axis_.first() || column + 1 > axis_.last()) {
                axis_.show(0, std::min(axis_.width(), usual));
                axis_.show(std::floor(column + 1 - axis_.width() * 0.55), axis_.width());
            }
        } else if (column != no_id && reveal == Reveal::scroll) {
            axis_.reveal(column, column + 1);
        }
        return reveal;
    }

    // At least a few pixels wide, so that one call among thousands still shows.
    [[nodiscard]] Rect span_of(const Rect& lane, uint32_t first, uint32_t end) const {
        const float left = area_.x_of(first);
        const float right = area_.x_of(end);
        const float lacking = std::max(0.0F, px(4) - (right - left));
        const float start = std::min(left - std::floor(lacking / 2), area_.plot.right - px(4));
        return lacking > 0 ? lane.between(start, start + px(4)) : lane.between(left, right);
    }

    [[nodiscard]] Rect cell_of(const Rect& lane, uint32_t column) const {
        const float gap = cell_width_ >= px(narrowest_cell_with_text) ? px(2) : 0;
        Rect cell = span_of(lane, column, column + 1).inset(gap, px(lane.height() >= px(30) ? 3 : 2));
        if (gap == 0 && separate_) cell.right -= px(1);
        return cell;
    }

    void paint_selection_band() const {
        const Selection& selection = session_.selection();
        if (selection.column == no_id) return;
        const uint32_t other = selection.is_range() ? selection.anchor_column : selection.column;
        const Rect all{0, area_.ruler.top, 0, area_.plot.bottom};
        const Rect band = span_of(all, std::min(selection.column, other), std::max(selection.column, other) + 1);
        fill(band, faded(palette().accent, 0.14F));
        describe::drawn("selection", "", band);
    }

    void paint_ruler() const {
        const bool many_comms = run_.trace.comms.size() > 1 && session_.only_comm() == no_id;
        const float label_width = px(many_comms ? 110 : 64);
        uint32_t stride = 1;
        for (int turn = 0; static_cast<float>(stride) * cell_width_ < label_width; ++turn) {
            stride = turn % 3 == 1 ? stride / 2 * 5 : stride * 2;
        }
        for (uint32_t index = first_ / stride * stride; index < end_; index += stride) {
            const Column& column = sheet_.columns[index];
            Rect label = area_.ruler.between(area_.x_of(index), area_.x_of(index + stride)).inset(0, px(2));
            if (stride > 1) vertical_line(label.left, Rect{area_.ruler}.inset(0, px(6)), palette().hovered);
            label = label.inset(px(stride > 1 ? 4 : 8), 0);
            if (label.left < area_.plot.left && label.right - area_.plot.left > px(48) && stride == 1) {
                label.left = area_.plot.left + px(4);
            }
            if (label.left < area_.plot.left) continue;
            const CommId comm = run_.trace.context(column.call).comm;
            const Finding* finding = stride == 1 ? run_.finding(column.finding) : nullptr;
            if (many_comms || comm == no_id) {
                const std::string name = column.comms > 1 ? quantity(column.comms, "communicator")
                                         : comm == no_id  ? "no communicator"
                                                          : short_name(run_.trace.comms[comm]);
                paint_text(label.cut_bottom(px(15)), name, palette().faint, Font::small);
            }
            if (comm == no_id) continue;
            const uint32_t at = run_.comm_column_of(column.call);
            const std::string number = at == no_id ? "#" + std::to_string(run_.trace.seq(column.call))
                                       : finding != nullptr && finding->comm == comm && finding->column == at
                                           ? "#" + std::to_string(finding->seq)
                                           : column_number(run_.trace, comm, run_.analysis.alignments[comm], at);
            paint_text(label, number, finding != nullptr ? colour_of(finding->severity) : palette().dim,
                       finding != nullptr ? Font::bold : Font::body);
        }
    }

    void paint_lane(const LaneArea::Placed& placed) {
        const std::span<const Cell> all = placed.row.cells;
        const std::span<const Cell> cells{std::ranges::lower_bound(all, first_, {}, &Cell::column),
                                          std::ranges::lower_bound(all, end_, {}, &Cell::column)};
        if (separate_) {
            for (const Cell& cell : cells) paint_cell(placed, cell);
        } else {
            paint_bars(placed.rect.inset(0, px(placed.rect.height() >= px(30) ? 3 : 2)), cells);
        }
        visit_thinned(
            placed.row.marks, first_, end_, separate_ ? 0 : resolution(), [](const Mark& mark) { return mark.column; },
            [&](const Mark& mark) { paint_mark(placed, mark); });
    }

    void paint_omissions(const LaneArea::Placed& placed) const {
        const std::span<const Cell> cells = placed.row.cells;
        const auto column_after = [&](const Omission& omission) {
            const auto next = std::ranges::lower_bound(cells, omission.next_call, {}, &Cell::call);
            return next == cells.end() ? no_id : next->column;
        };
        visit_thinned(run_.omissions[placed.lane.process], std::max(first_, 1U), end_, px(24) / cell_width_,
                      column_after, [&](const Omission& omission) {
                          const float x = area_.x_of(column_after(omission));
                          area_.paint_omission(placed.rect.between(x - px(5), x + px(5)), omission);
                      });
    }

    // How many columns merge into the smallest shape that is drawn.
    [[nodiscard]] double resolution() const {
        const float lanes = static_cast<float>(area_.lanes.size());
        return std::max(px(3), lanes * area_.plot.width() / (2 * most_cells)) / cell_width_;
    }

    // A bar for each stretch of cells with no gap that could be seen.
    void paint_bars(const Rect& lane, std::span<const Cell> cells) const {
        const auto stride = static_cast<size_t>(std::max(1.0, resolution()));
        const Colour colour = mix(palette().canvas, palette().transfer, 0.32F);
        for (size_t first = 0; first < cells.size();) {
            size_t last = first;
            while (last + 1 < cells.size()) {
                const size_t next = std::min(last + stride, cells.size() - 1);
                const bool gapless = cells[next].column - cells[last].column < next - last + stride;
                if (!gapless && cells[last + 1].column - cells[last].column > stride) break;
                last = gapless ? next : last + 1;
            }
            const float left = area_.x_of(cells[first].column);
            const Rect bar = lane.between(left, std::max(left + 1, area_.x_of(cells[last].column + 1)));
            fill(bar, colour);
            describe::drawn("bar", "", bar);
            first = last + 1;
        }
    }

    void paint_texts(Rect cell, std::string_view first, std::string_view second, Colour ink, Colour second_ink,
                     Font font) const {
        cell = cell.inset(px(6), 0).within(area_.plot.inset(px(4), 0));
        if (cell.width() < px(24)) return;
        if (cell.height() >= px(32) && !second.empty()) {
            cell = cell.middle(px(32));
            paint_text(cell.cut_top(px(17)), first, ink, font);
            paint_text(cell, second, second_ink, Font::small);
        } else {
            paint_next(cell, first, ink, font, 6);
            if (cell.width() >= text_width(second, Font::small)) paint_text(cell, second, second_ink, Font::small);
        }
    }

    void paint_cell(const LaneArea::Placed& placed, const Cell& cell) {
        const CallRef call{placed.lane.process, cell.call};
        const FingerprintId id = run_.trace.context(call).fingerprint;
        const Fingerprint& arguments = run_.trace.fingerprints[id];
        const Rect rect = cell_of(placed.rect, cell.column);
        const Colour colour = colour_of(arguments.op);
        if (!with_text_) return fill(rect, mix(palette().canvas, colour, 0.4F));
        if (placed.row.mark_at(cell.column) != nullptr) return;

        describe::drawn("cell", operation_name(arguments), rect);
        fill(rect, mix(palette().canvas, colour, 0.2F), px(3));
        const Process& process = run_.trace.processes[call.process];
        const CallDetail* detail = run_.trace.detail(call);
        const bool failed = detail != nullptr && detail->error;
        const bool open = process.exits_known && !process.calls.finished(call.index);
        if (open || failed) outline(rect, faded(palette().waiting, 0.8F), px(1), px(3));
        if (open) hatch(Rect{rect}.cut_right(px(8)), palette().waiting);
        const auto [text, is_new] = argument_texts_.try_emplace(id);
        if (is_new) text->second = arguments_text(arguments);
        const bool varies = placed.lane.count > 1 && sheet_.columns[cell.column].varies;
        paint_texts(rect, operation_name(arguments),
                    failed   ? "failed"
                    : varies ? "varies by rank"
                             : std::string_view{text->second},
                    mix(palette().dim, palette().text, 0.4F), palette().dim, Font::body);
    }

    void paint_mark(const LaneArea::Placed& placed, const Mark& mark) const {
        const Rect rect = cell_of(placed.rect, mark.column);
        const Finding* finding = run_.finding(mark.finding);
        const Colour colour = colour_of(run_, mark);
        const float rounding = with_text_ ? px(3) : 0;
        const std::string& name = operation_name(run_.trace.fingerprint(mark.call));
        constexpr std::string_view kinds[] = {"fault", "extra", "missing"};
        describe::drawn(kinds[static_cast<size_t>(mark.kind)], name, rect);
        if (mark.kind == MarkKind::missing) {
            if (!with_text_) return outline(rect, colour, px(1));
            hatch(rect, faded(colour, 0.22F));
            outline(rect, colour, px(2), rounding);
            return paint_texts(rect, "missing", name, colour, colour, Font::bold);
        }
        const bool mere_consequence = finding != nullptr && finding->follows != 0;
        // Where cells are too small for words, a fault also sticks out of its lane.
        fill(with_text_ ? rect : rect.inset(0, -px(2)),
             mere_consequence ? mix(palette().canvas, colour, 0.35F) : colour, rounding);
        if (!with_text_) return;
        const Colour ink = mere_consequence ? palette().text : palette().on_strong;
        paint_texts(rect, mark.kind == MarkKind::extra ? "+ " + name : name,
                    disputed_argument(run_.trace, mark.call, finding != nullptr ? finding->kind : Kind::extra_call),
                    ink, ink, Font::bold);
    }

    void paint_selected_cell() const {
        const Selection& selection = session_.selection();
        if (selection.column == no_id || session_.lanes().lane_of[selection.process] == no_id) return;
        const RankLane& lane = session_.lanes().all[session_.lanes().lane_of[selection.process]];
        for (const LaneArea::Placed& placed : area_.lanes) {
            if (&placed.lane != &lane) continue;
            outline(cell_of(placed.rect, selection.column).inset(-px(2), -px(2)), palette().text, px(2), px(4));
        }
    }

    void paint_minimap() const {
        const Rect& map = area_.minimap;
        const auto columns = static_cast<double>(sheet_.columns.size());
        const auto blocks = static_cast<uint32_t>(std::min<double>(columns, map.width() / px(3)));
        for (uint32_t block = 0; block < blocks; ++block) {
            const double first = std::floor(columns * block / blocks);
            const Op op = run_.trace.fingerprint(sheet_.columns[static_cast<size_t>(first)].call).op;
            fill(map.between(area_.minimap_x_of(first), area_.minimap_x_of(std::floor(columns * (block + 1) / blocks))),
                 mix(palette().canvas, colour_of(op), 0.3F));
        }
        area_.frame_minimap();
        visit_thinned(
            sheet_.marked_columns, 0, columns, columns * px(3) / map.size().x, [](uint32_t column) { return column; },
            [&](uint32_t column) {
                const Colour colour = colour_of(run_, {.finding = sheet_.columns[column].finding});
                vertical_line(area_.minimap_x_of(column + 0.5), map.inset(0, -px(3)), colour, 3);
            });
        paint_text(area_.legend.between(area_.legend.left + px(22), area_.legend.right),
                   quantity(std::ssize(sheet_.columns), "column"), palette().faint, Font::small);
    }

    void handle_pointer() {
        const LaneArea::Placed* placed = area_.hovered;
        const double position = area_.position_at(ImGui::GetMousePos().x);
        if (placed == nullptr || position < 0) return;
        // A mark is drawn wider than its column when zoomed out, and is then what the pointer means.
        const double reach = separate_ ? 0 : px(4) / cell_width_;
        const auto near = std::ranges::lower_bound(placed->row.marks, std::floor(position - reach), {}, &Mark::column);
        const Mark* mark = near != placed->row.marks.end() && near->column <= position + reach ? &*near : nullptr;
        const uint32_t column = mark != nullptr ? mark->column : static_cast<uint32_t>(position);
        if (mark != nullptr) {
            tooltip(call_tooltip(session_, placed->lane, mark->call, mark));
        } else if (const Cell* cell = placed->row.cell_at(column)) {
            tooltip(call_tooltip(session_, placed->lane, {placed->lane.process, cell->call}, nullptr));
        }
        if (area_.clicked) session_.select_cell(placed->lane.process, column, app_.shift_held);
    }

    App& app_;
    Session& session_;
    const Run& run_;
    const Sheet& sheet_;
    Axis& axis_;
    LaneArea area_;
    float cell_width_ = 1;
    uint32_t first_ = 0;  // the columns in view
    uint32_t end_ = 0;
    bool separate_ = false;
    bool with_text_ = false;
    std::unordered_map<FingerprintId, std::string> argument_texts_;
};

}  // namespace

void draw_aligned(App& app, Rect area) {
    if (!paint_why_empty(app.document()->session, area)) AlignedView{app, area}.draw();
}

}  // namespace lockstep::viewer
