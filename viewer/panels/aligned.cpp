// Ranks down, collectives across. However many calls are in view, at most one shape is drawn for every few pixels.
#include <cmath>
#include <utility>

#include "viewer/panels/call_words.hpp"
#include "viewer/panels/column_ruler.hpp"
#include "viewer/panels/device_layer.hpp"
#include "viewer/panels/endings.hpp"
#include "viewer/state/cause.hpp"
#include "viewer/state/hang_graph.hpp"
#include "viewer/state/loop_layout.hpp"

namespace lockstep::viewer {
namespace {

constexpr float usual_cell_width = 130;
constexpr float widest_cell = 260;
constexpr float narrowest_cell = 7;  // below this, adjacent cells merge into bars
constexpr float narrowest_cell_with_text = 44;
constexpr float most_cells = 12000;  // in one frame, which only a huge window reaches
constexpr float most_cells_with_text = 2500;

bool shows_endings(const Run& run) {
    return run.part.is_last() && run.cause->halted &&
           std::ranges::any_of(run.hang->cards, &HangCard::is_outside_collectives);
}

// Positions on the axis are those of the LoopLayout. One more at the end has the ranks that stopped in no collective.
class AlignedView {
public:
    AlignedView(App& app, const Rect& area, const Rect& band)
        : app_{app},
          session_{app.document()->session},
          run_{session_.run()},
          sheet_{session_.sheet()},
          layout_{session_.loops()},
          axis_{session_.aligned.axis},
          area_{app, area, axis_},
          band_{band},
          shows_endings_{shows_endings(run_)},
          glossary_{run_.trace} {}

    void draw() {
        const Reveal reveal = place_axis();
        area_.lay_out(reveal != Reveal::none);
        cell_width_ = static_cast<float>(area_.pixels_per_unit());
        first_ = std::min(static_cast<uint32_t>(axis_.first()), layout_.size());
        end_ = static_cast<uint32_t>(std::min<double>(std::ceil(axis_.last()), layout_.size()));
        const auto cells = static_cast<float>(axis_.width()) * static_cast<float>(area_.lanes.size());
        separate_ = cell_width_ >= px(narrowest_cell) && cells <= most_cells;
        with_text_ = cell_width_ >= px(narrowest_cell_with_text) && cells <= most_cells_with_text;
        stride_ = separate_ ? 1 : static_cast<uint32_t>(std::max(1.0, resolution()));
        for (uint32_t position = first_; position < end_ + stride_; position += stride_)
            edges_.push_back(layout_.column_at(position));
        fill(band_.between(band_.left, area_.plot.left), palette().panel);
        {
            const Clip clip{{area_.plot.left, band_.top, area_.plot.right, area_.plot.bottom}};
            paint_selection_band();
            paint_column_ruler(session_, area_);
            if (shows_endings_) paint_last_heading();
            if (!band_.empty())
                paint_step_bands(session_, area_, band_.between(area_.plot.left, area_.plot.right).inset(0, px(1)));
            for (const LaneArea::Placed& lane : area_.lanes) paint_lane(lane);
            for (const LaneArea::Placed& lane : area_.lanes) paint_omissions(lane);
            paint_selected_cell();
        }
        if (layout_.size() > 0) paint_ruler_key(area_);
        paint_minimap();
        handle_pointer();
    }

private:
    Reveal place_axis() {
        Viewport& viewport = session_.aligned;
        const double width = area_.plot.size().x;
        const Reveal reveal = std::exchange(viewport.reveal, Reveal::none);
        const uint32_t column = session_.selection().column;
        if (column != no_id && reveal != Reveal::none && !session_.following) layout_.open_around(column);
        const double positions = layout_.size() + (shows_endings_ ? 1 : 0);
        const double usual = std::max(1.0, std::round(width / px(usual_cell_width)));
        axis_.set_limits(0, positions, width / px(widest_cell), usual);
        const bool first_time = !std::exchange(viewport.placed, true);
        if (first_time) axis_.show(0, usual);
        const double selected = selected_position();
        if (session_.following) {
            axis_.reveal(positions - 1, positions);
        } else if (selected != no_id && reveal == Reveal::jump) {
            const bool legible = axis_.width() <= width / px(narrowest_cell_with_text);
            if (first_time || !legible || selected < axis_.first() || selected + 1 > axis_.last()) {
                axis_.show(0, std::min(axis_.width(), usual));
                axis_.show(std::floor(selected + 1 - axis_.width() * 0.55), axis_.width());
            }
        } else if (selected != no_id && reveal == Reveal::scroll) {
            axis_.reveal(selected, selected + 1);
        }
        return reveal;
    }

    [[nodiscard]] uint32_t selected_position() const {
        const Selection& selection = session_.selection();
        if (selection.column != no_id) return layout_.position_of(selection.column);
        return selection.place && shows_endings_ ? layout_.size() : no_id;
    }

    // At least a few pixels wide, so that one call among thousands still shows.
    [[nodiscard]] Rect span_of(const Rect& lane, uint32_t first, uint32_t end) const {
        const float left = area_.x_of(first);
        const float right = area_.x_of(end);
        const float lacking = std::max(0.0F, px(4) - (right - left));
        const float start = std::min(left - std::floor(lacking / 2), area_.plot.right - px(4));
        return lacking > 0 ? lane.between(start, start + px(4)) : lane.between(left, right);
    }

    [[nodiscard]] Rect cell_of(const Rect& lane, uint32_t position) const {
        const float gap = cell_width_ >= px(narrowest_cell_with_text) ? px(2) : 0;
        Rect cell = span_of(lane, position, position + 1).inset(gap, px(lane.height() >= px(30) ? 3 : 2));
        if (gap == 0 && separate_) cell.right -= px(1);
        return cell;
    }

    void paint_selection_band() const {
        const Selection& selection = session_.selection();
        if (selection.column == no_id) return;
        const uint32_t one = selected_position();
        const uint32_t other = selection.is_range() ? layout_.position_of(selection.anchor_column) : one;
        const Rect all{0, area_.ruler.top, 0, area_.plot.bottom};
        const Rect band = span_of(all, std::min(one, other), std::max(one, other) + 1);
        fill(band, faded(palette().accent, 0.14F));
        describe::drawn("selection", "", band);
    }

    // Visits the lane's cells between each two edges, where it has any.
    template <typename Visit>
    void visit_stretches(std::span<const Cell> cells, const Visit& visit) const {
        cells = {std::ranges::lower_bound(cells, edges_.front(), {}, &Cell::column), cells.end()};
        for (uint32_t edge = 1; edge < edges_.size() && !cells.empty(); ++edge) {
            // Most lanes have a cell in every column.
            std::span<const Cell> own = cells.first(std::min<size_t>(cells.size(), edges_[edge] - edges_[edge - 1]));
            if (!own.empty() && own.back().column >= edges_[edge])
                own = {own.begin(), std::ranges::lower_bound(own, edges_[edge], {}, &Cell::column)};
            if (!own.empty()) visit(first_ + (edge - 1) * stride_, own);
            cells = cells.subspan(own.size());
        }
    }

    void paint_lane(const LaneArea::Placed& placed) {
        if (separate_) {
            visit_stretches(placed.row.cells, [&](uint32_t position, std::span<const Cell> cells) {
                const Rect rect = cell_of(placed.rect, position);
                const Loop* const block = layout_.block_at(position);
                block != nullptr ? paint_block(placed, *block, cells, rect) : paint_cell(placed, cells.front(), rect);
            });
        } else {
            paint_bars(placed.rect.inset(0, px(placed.rect.height() >= px(30) ? 3 : 2)), placed.row.cells);
            if (!placed.row.cells.empty()) {
                const Cell& last = placed.row.cells.back();
                const uint32_t position = layout_.position_of(last.column);
                if (position >= first_ && position < end_)
                    outline_if_troubled({placed.lane.process, last.call}, cell_of(placed.rect, position));
            }
        }
        visit_thinned(
            placed.row.marks, first_, end_, separate_ ? 0 : resolution(),
            [&](const Mark& mark) { return layout_.position_of(mark.column); },
            [&](const Mark& mark) { paint_mark(placed, mark); });
        if (shows_endings_ && axis_.last() > layout_.size())
            paint_last_cell(run_, placed.lane.process, last_cell_of(placed.rect), with_text_);
    }

    void paint_omissions(const LaneArea::Placed& placed) const {
        const auto position_after = [&](const Omission& omission) {
            return layout_.position_of(placed.row.column_from(omission.next_call));
        };
        visit_thinned(run_.omissions[placed.lane.process], std::max(first_, 1U), end_, px(24) / cell_width_,
                      position_after, [&](const Omission& omission) {
                          const float x = area_.x_of(position_after(omission));
                          area_.paint_omission(placed.rect.between(x - px(5), x + px(5)), omission);
                      });
    }

    // How many positions merge into the smallest shape that is drawn.
    [[nodiscard]] double resolution() const {
        const float lanes = static_cast<float>(area_.lanes.size());
        return std::max(px(3), lanes * area_.plot.width() / (2 * most_cells)) / cell_width_;
    }

    // A bar for each stretch of cells with no gap that could be seen.
    void paint_bars(const Rect& lane, std::span<const Cell> cells) const {
        uint32_t from = 0, to = 0;
        const auto paint_bar = [&] {
            if (from == to) return;
            const Rect bar = lane.between(area_.x_of(from), std::max(area_.x_of(from) + 1, area_.x_of(to)));
            fill(bar, mix(palette().canvas, palette().transfer, 0.32F));
            describe::drawn("bar", "", bar);
        };
        visit_stretches(cells, [&](uint32_t position, std::span<const Cell>) {
            if (position != to) {
                paint_bar();
                from = position;
            }
            to = std::min(position + stride_, layout_.size());
        });
        paint_bar();
    }

    [[nodiscard]] Rect room_in(const Rect& cell) const {
        return cell.inset(px(6), 0).within(area_.plot.inset(px(4), 0));
    }

    // The call that a rank stands at is what holds up the queue.
    [[nodiscard]] bool is_held_in_queue(CallRef call) const {
        return is_still_queued(run_, call) && run_.shown_call(run_.standing(call.process).call) != call;
    }

    [[nodiscard]] bool is_open(CallRef call) const {
        const Process& process = run_.trace.processes[call.process];
        return process.exits_known && !process.calls.finished(call.index);
    }

    [[nodiscard]] bool has_failed(CallRef call) const {
        const CallDetail* const detail = run_.trace.detail(call);
        return detail != nullptr && detail->error;
    }

    void outline_if_troubled(CallRef call, const Rect& rect) const {
        const bool open = is_open(call) && !is_held_in_queue(call);
        if (open || has_failed(call)) outline(rect, faded(palette().waiting, 0.8F), px(1), with_text_ ? px(3) : 0);
        if (!open) return;
        hatch(Rect{rect}.cut_right(px(8)), palette().waiting);
        describe::drawn("unreturned", "", rect);
    }

    // After a rank has skipped a module, each of its calls meets those for another one.
    [[nodiscard]] bool is_for_another_module(CallRef call, const Column& column) const {
        const Subject* const own = run_.trace.fingerprint(call).subject.get();
        const Subject* const usual = run_.trace.fingerprint(column.call).subject.get();
        return own != nullptr && usual != nullptr && own->module != usual->module &&
               run_.trace.context(call).comm == run_.trace.context(column.call).comm;
    }

    void paint_cell(const LaneArea::Placed& placed, const Cell& cell, const Rect& rect) {
        const CallRef call{placed.lane.process, cell.call};
        const Colour colour = colour_of(run_.trace.fingerprint(call).op);
        if (!with_text_) {
            fill(rect, mix(palette().canvas, colour, 0.4F));
            return outline_if_troubled(call, rect);
        }
        if (placed.row.mark_at(cell.column) != nullptr) return;

        Words words = glossary_.of(call);
        describe::drawn("cell", words.operation, rect);
        if (!words.caption.empty()) describe::drawn("caption", words.caption, rect);
        if (is_held_in_queue(call)) {
            describe::drawn("unstarted", words.operation, rect);
            outline(rect, palette().hovered, px(1), px(3));
            words.detail = "queued";
            return paint_words(room_in(rect), words, palette().dim, palette().faint, Font::body);
        }
        fill(rect, mix(palette().canvas, colour, 0.2F), px(3));
        outline_if_troubled(call, rect);
        const Column& column = sheet_.columns[cell.column];
        if (placed.lane.count > 1 && column.varies) words.detail = "varies by rank";
        if (has_failed(call)) words.detail = "failed";
        const Finding* const blame = run_.finding(run_.blame[call.process]);
        const Colour ink = blame != nullptr && is_for_another_module(call, column)
                               ? colour_of(blame->severity)
                               : mix(palette().dim, palette().text, 0.4F);
        paint_words(room_in(rect), words, ink, palette().dim, Font::body);
    }

    // It looks like a pile of cells.
    void paint_block(const LaneArea::Placed& placed, const Loop& loop, std::span<const Cell> cells, Rect rect) {
        const CallRef first{placed.lane.process, cells.front().call};
        const Colour colour = colour_of(run_.trace.fingerprint(first).op);
        if (!with_text_) return fill(rect, mix(palette().canvas, colour, 0.7F));
        const bool queued = is_held_in_queue(first);
        const std::string count = queued ? grouped(std::ssize(cells)) + " queued" : quantity(std::ssize(cells), "call");
        std::string names = glossary_.names_in(loop, *sheet_.landmarks, first.process, cells);
        // The loop may be the library's own, in a function that the program called once.
        if (loop.repeats > 1 && names == glossary_.of(first).caption) names.insert(0, "in ");
        const bool ends_early = &cells.back() == &placed.row.cells.back() &&
                                cells.back().column < loop.end - (loop.end - loop.first) / loop.repeats;
        const Words words = loop.repeats == 1
                                ? Words{names, count, ""}
                                : Words{(ends_early ? "part of × " : "× ") + grouped(loop.repeats), names, count};
        describe::drawn(loop.repeats == 1 ? "library call" : "loop", words.caption, rect);
        if (queued) describe::drawn("unstarted", names, rect);
        const Colour tint = queued ? palette().faint : colour;
        for (const float share : {0.42F, 0.3F}) {
            fill(rect, mix(palette().canvas, tint, share), px(3));
            rect.right -= px(3);
        }
        fill(rect, mix(palette().canvas, tint, queued ? 0.05F : 0.16F), px(3));
        paint_words(room_in(rect), words, queued ? palette().dim : palette().text, palette().dim,
                    loop.repeats == 1 ? Font::body : Font::bold);
    }

    // It takes all the room that is left, for whom a rank waits for.
    [[nodiscard]] Rect last_cell_of(const Rect& lane) const {
        Rect cell = cell_of(lane, layout_.size());
        if (with_text_) cell.right = std::max(cell.right, std::min(area_.plot.right, cell.left + px(460)) - px(2));
        return cell;
    }

    void paint_last_heading() const {
        if (!with_text_) return;
        Rect heading = area_.ruler.between(area_.x_of(layout_.size()) + px(8), area_.plot.right).inset(0, px(2));
        if (layout_.size() == 0)
            paint_text(heading.cut_bottom(px(15)), "No collective calls. The Timeline shows the sends and receives.",
                       palette().faint, Font::small);
        paint_text(heading.cut_top(px(17)), run_.running ? "now" : "at the end", palette().dim);
    }

    void paint_mark(const LaneArea::Placed& placed, const Mark& mark) {
        const Rect rect = cell_of(placed.rect, layout_.position_of(mark.column));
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
            // A gap that no finding is about only makes up the number, and need not be where the module was skipped.
            const bool names_it = finding != nullptr || !run_.trace.fingerprint(mark.call).subject;
            return paint_words(room_in(rect), {"", "missing", names_it ? glossary_.of(mark.call).name() : name}, colour,
                               colour, Font::bold);
        }
        const bool mere_consequence = finding != nullptr && finding->follows != 0;
        // Where cells are too small for words, a fault also sticks out of its lane.
        fill(with_text_ ? rect : rect.inset(0, -px(2)),
             mere_consequence ? mix(palette().canvas, colour, 0.35F) : colour, rounding);
        if (!with_text_) return;
        const Colour ink = mere_consequence ? palette().text : palette().on_strong;
        if (is_open(mark.call)) hatch(Rect{rect}.cut_right(px(8)), ink);
        Words words = glossary_.of(mark.call);
        if (!words.caption.empty()) describe::drawn("caption", words.caption, rect);
        words.detail = disputed_argument(run_.trace, mark.call, finding != nullptr ? finding->kind : Kind::extra_call);
        if (mark.kind == MarkKind::extra) (words.caption.empty() ? words.operation : words.caption).insert(0, "+ ");
        // The disputed argument must show, so with two lines it is the operation that gives way.
        if (!words.caption.empty() && !has_room_for_three_lines(rect))
            words.operation = std::exchange(words.detail, "");
        paint_words(room_in(rect), words, ink, ink, Font::bold);
    }

    void paint_selected_cell() const {
        const ProcessId process = session_.selection().process;
        if (selected_position() == no_id || session_.lanes().lane_of[process] == no_id) return;
        const RankLane& lane = session_.lanes().all[session_.lanes().lane_of[process]];
        for (const LaneArea::Placed& placed : area_.lanes) {
            if (&placed.lane != &lane) continue;
            const uint32_t position = selected_position();
            const Rect cell = position == layout_.size() ? last_cell_of(placed.rect) : cell_of(placed.rect, position);
            outline(cell.inset(-px(2), -px(2)), palette().text, px(2), px(4));
        }
    }

    void paint_minimap() const {
        const Rect& map = area_.minimap;
        const double positions = layout_.size();
        const auto patches = static_cast<uint32_t>(std::min<double>(positions, map.width() / px(3)));
        for (uint32_t patch = 0; patch < patches; ++patch) {
            const double first = std::floor(positions * patch / patches);
            const Op op =
                run_.trace.fingerprint(sheet_.columns[layout_.column_at(static_cast<uint32_t>(first))].call).op;
            fill(map.between(area_.minimap_x_of(first),
                             area_.minimap_x_of(std::floor(positions * (patch + 1) / patches))),
                 mix(palette().canvas, colour_of(op), 0.3F));
        }
        area_.frame_minimap();
        visit_thinned(
            sheet_.marked_columns, 0, positions, positions * px(3) / map.size().x,
            [&](uint32_t column) { return layout_.position_of(column); },
            [&](uint32_t column) {
                const Colour colour = colour_of(run_, {.finding = sheet_.columns[column].finding});
                vertical_line(area_.minimap_x_of(layout_.position_of(column) + 0.5), map.inset(0, -px(3)), colour, 3);
            });
        paint_text(area_.legend.between(area_.legend.left + px(22), area_.legend.right),
                   quantity(std::ssize(sheet_.columns), "column"), palette().faint, Font::small);
    }

    void point_at_block(const LaneArea::Placed& placed, const Loop& loop) {
        const std::span<const Cell> all = placed.row.cells;
        const std::span<const Cell> cells{std::ranges::lower_bound(all, loop.first, {}, &Cell::column),
                                          std::ranges::lower_bound(all, loop.end, {}, &Cell::column)};
        const std::string calls = quantity(std::ssize(cells), "call");
        std::string text = loop.repeats == 1 ? calls + " that a library made for one line"
                                             : quantity(loop.repeats, "repeat") + " of a loop, with " + calls;
        if (!cells.empty()) {
            text += (loop.repeats == 1 ? "\n" : "\nIt begins with ") +
                    glossary_.names_in(loop, *sheet_.landmarks, placed.lane.process, cells) + "\n" +
                    site_and_callers(run_.trace, {placed.lane.process, cells.front().call});
        }
        tooltip(text + "\nClick to open it; l folds it again.");
        if (!area_.clicked) return;
        layout_.open(loop);
        session_.following = false;
    }

    void handle_pointer() {
        const LaneArea::Placed* placed = area_.hovered;
        const double position = area_.position_at(ImGui::GetMousePos().x);
        if (placed == nullptr || position < 0) return;
        // A mark is drawn wider than its column when zoomed out, and is then what the pointer means.
        const double reach = separate_ ? 0 : px(4) / cell_width_;
        const auto position_of = [&](const Mark& mark) {
            return static_cast<double>(layout_.position_of(mark.column));
        };
        const auto near = std::ranges::lower_bound(placed->row.marks, std::floor(position - reach), {}, position_of);
        const Mark* mark = near != placed->row.marks.end() && position_of(*near) <= position + reach ? &*near : nullptr;
        const auto pointed = static_cast<uint32_t>(position);
        const uint32_t column = mark != nullptr ? mark->column : layout_.column_at(pointed);
        if (mark != nullptr) {
            tooltip(call_tooltip(session_, placed->lane, mark->call, mark));
        } else if (const Loop* const block = layout_.block_at(pointed)) {
            return point_at_block(*placed, *block);
        } else if (const Cell* cell = placed->row.cell_at(column)) {
            tooltip(call_tooltip(session_, placed->lane, {placed->lane.process, cell->call}, nullptr));
        } else if (const auto place = shows_endings_ && pointed >= layout_.size()
                                          ? place_outside_calls(run_, placed->lane.process)
                                          : std::nullopt) {
            tooltip(capitalised(place->text()));
            if (area_.clicked) session_.select_standing(placed->lane.process);
        }
        if (area_.clicked) session_.select_cell(placed->lane.process, column, app_.shift_held);
    }

    App& app_;
    Session& session_;
    const Run& run_;
    const Sheet& sheet_;
    LoopLayout& layout_;
    Axis& axis_;
    LaneArea area_;
    Rect band_;
    bool shows_endings_;
    Glossary glossary_;
    float cell_width_ = 1;
    uint32_t first_ = 0;  // the positions in view
    uint32_t end_ = 0;
    uint32_t stride_ = 1;
    std::vector<uint32_t> edges_;  // the first column of every stride in view, and of the one after
    bool separate_ = false;
    bool with_text_ = false;
};

}  // namespace

void draw_aligned(App& app, Rect area) {
    const Session& session = app.document()->session;
    const bool has_only_endings = session.run().call_count == 0 && session.run().message_count > 0 &&
                                  shows_endings(session.run()) && !session.lanes().all.empty();
    if (!has_only_endings && paint_why_empty(session, area)) return;
    const Rect band = area.cut_top(session.sheet().landmarks->steps.empty() ? 0 : px(19));
    AlignedView{app, area, band}.draw();
}

}  // namespace lockstep::viewer
