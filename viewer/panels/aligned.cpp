// Ranks down, collectives across. However many calls are in view, at most one shape is drawn for every few pixels.
#include <cmath>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "viewer/panels/column_ruler.hpp"
#include "viewer/state/cause.hpp"
#include "viewer/state/hang_graph.hpp"
#include "viewer/state/loop_layout.hpp"
#include "viewer/state/rank_place.hpp"

namespace lockstep::viewer {
namespace {

constexpr float usual_cell_width = 130;
constexpr float widest_cell = 260;
constexpr float narrowest_cell = 7;  // below this, adjacent cells merge into bars
constexpr float narrowest_cell_with_text = 44;
constexpr float most_cells = 12000;  // in one frame, which only a huge window reaches
constexpr float most_cells_with_text = 2500;

// A cell's words. The caption is the first of three lines, or of two if there is no room for more.
struct Words {
    std::string caption;
    std::string operation;
    std::string detail;
};

// "VecNorm, VecDot": what the first calls of a loop are called.
std::string names_in(const Trace& trace, ProcessId process, std::span<const Cell> cells) {
    constexpr size_t most_calls_read = 6;
    std::set<std::string> seen;
    std::string names;
    for (const Cell& cell : cells.first(std::min(cells.size(), most_calls_read))) {
        std::string name = caption_of(trace, {process, cell.call});
        if (name.empty()) name = operation_name(trace.fingerprint({process, cell.call}));
        if (seen.insert(name).second) names += (names.empty() ? "" : ", ") + name;
    }
    return names;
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
          shows_endings_{run_.part.is_last() && run_.cause->halted &&
                         std::ranges::any_of(run_.hang->cards, &HangCard::is_outside_collectives)} {}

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
            if (!band_.empty())
                paint_step_bands(session_, area_, band_.between(area_.plot.left, area_.plot.right).inset(0, px(1)));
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
        }
        visit_thinned(
            placed.row.marks, first_, end_, separate_ ? 0 : resolution(),
            [&](const Mark& mark) { return layout_.position_of(mark.column); },
            [&](const Mark& mark) { paint_mark(placed, mark); });
        if (shows_endings_ && axis_.last() > layout_.size()) paint_ending(placed);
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

    void paint_words(Rect cell, const Words& words, Colour ink, Colour lesser_ink, Font font) const {
        cell = cell.inset(px(6), 0).within(area_.plot.inset(px(4), 0));
        if (cell.width() < px(24)) return;
        const bool captioned = !words.caption.empty();
        const std::string first = captioned ? keep_tail(words.caption, cell.width(), font) : words.operation;
        if (captioned && cell.height() >= px(44) && !words.detail.empty()) {
            cell = cell.middle(px(44));
            paint_text(cell.cut_top(px(16)), first, ink, font);
            paint_text(cell.cut_top(px(14)), words.operation, lesser_ink, Font::small);
            paint_text(cell, words.detail, lesser_ink, Font::small);
            return;
        }
        std::string second = captioned ? words.operation + " " + words.detail : words.detail;
        if (captioned && text_width(second, Font::small) > cell.width()) second = words.operation;
        if (cell.height() >= px(32) && !second.empty()) {
            cell = cell.middle(px(32));
            paint_text(cell.cut_top(px(17)), first, ink, font);
            paint_text(cell, second, lesser_ink, Font::small);
        } else {
            paint_next(cell, first, ink, font, 6);
            if (cell.width() >= text_width(second, Font::small)) paint_text(cell, second, lesser_ink, Font::small);
        }
    }

    const Words& words_of(CallRef call) {
        const CallContext& context = run_.trace.context(call);
        const auto [known, is_new] =
            words_.try_emplace({context.fingerprint, context.site, context.stack, context.label});
        const Fingerprint& arguments = run_.trace.fingerprint(call);
        if (is_new)
            known->second = {caption_of(run_.trace, call), operation_name(arguments), arguments_text(arguments)};
        return known->second;
    }

    void paint_cell(const LaneArea::Placed& placed, const Cell& cell, const Rect& rect) {
        const CallRef call{placed.lane.process, cell.call};
        const Colour colour = colour_of(run_.trace.fingerprint(call).op);
        if (!with_text_) return fill(rect, mix(palette().canvas, colour, 0.4F));
        if (placed.row.mark_at(cell.column) != nullptr) return;

        Words words = words_of(call);
        describe::drawn("cell", words.operation, rect);
        if (!words.caption.empty()) describe::drawn("caption", words.caption, rect);
        fill(rect, mix(palette().canvas, colour, 0.2F), px(3));
        const Process& process = run_.trace.processes[call.process];
        const CallDetail* detail = run_.trace.detail(call);
        const bool failed = detail != nullptr && detail->error;
        const bool open = process.exits_known && !process.calls.finished(call.index);
        if (open || failed) outline(rect, faded(palette().waiting, 0.8F), px(1), px(3));
        if (open) hatch(Rect{rect}.cut_right(px(8)), palette().waiting);
        if (placed.lane.count > 1 && sheet_.columns[cell.column].varies) words.detail = "varies by rank";
        if (failed) words.detail = "failed";
        paint_words(rect, words, mix(palette().dim, palette().text, 0.4F), palette().dim, Font::body);
    }

    // It looks like a pile of cells.
    void paint_block(const LaneArea::Placed& placed, const Loop& loop, std::span<const Cell> cells, Rect rect) const {
        const Colour colour = colour_of(run_.trace.fingerprint({placed.lane.process, cells.front().call}).op);
        if (!with_text_) return fill(rect, mix(palette().canvas, colour, 0.7F));
        const std::string repeats = "× " + grouped(loop.repeats);
        describe::drawn("loop", repeats, rect);
        for (const float share : {0.42F, 0.3F}) {
            fill(rect, mix(palette().canvas, colour, share), px(3));
            rect.right -= px(3);
        }
        fill(rect, mix(palette().canvas, colour, 0.16F), px(3));
        paint_words(rect,
                    {repeats, names_in(run_.trace, placed.lane.process, cells), quantity(std::ssize(cells), "call")},
                    palette().text, palette().dim, Font::bold);
    }

    // Nothing for a rank that has finished, or that has a cell for where it stands.
    [[nodiscard]] std::optional<RankPlace> ending_of(ProcessId process) const {
        if (process >= run_.verdict.trace.processes.size() || run_.standing(process).fate == Fate::finished) return {};
        RankPlace place{run_, process};
        if (place.sign() == RankPlace::Sign::call) return {};
        return place;
    }

    void paint_ending(const LaneArea::Placed& placed) const {
        const std::optional<RankPlace> place = ending_of(placed.lane.process);
        if (!place) return;
        const Rect rect = cell_of(placed.rect, layout_.size());
        const Finding* const guilt = run_.finding(run_.cause->guilt[placed.lane.process]);
        const bool is_the_fault = guilt != nullptr && traits_of(guilt->kind).is_outcome;
        const Colour colour = is_the_fault ? colour_of(guilt->severity) : palette().dim;
        describe::drawn("ending", place->doing(), rect);
        is_the_fault ? fill(rect, colour, px(3)) : outline(rect, palette().faint, px(1), px(3));
        if (!with_text_) return;
        const std::string text = place->sign() == RankPlace::Sign::last_call ? "in no call" : place->doing();
        std::vector<std::string> lines =
            wrap_text(text.substr(0, text.find_first_of(",:")), rect.width() - px(12), Font::small);
        if (place->sign() != RankPlace::Sign::last_call && place->site() != no_id)
            lines.push_back(
                keep_tail(run_.verdict.trace.sites[place->site()].location(), rect.width() - px(12), Font::small));
        lines.resize(std::min(lines.size(), static_cast<size_t>(rect.height() / px(14))));
        Rect rest = rect.inset(px(6), 0).middle(px(14) * static_cast<float>(lines.size()));
        for (const std::string& line : lines)
            paint_text(rest.cut_top(px(14)), line, is_the_fault ? palette().on_strong : colour, Font::small);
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
            const std::string& caption = words_of(mark.call).caption;
            return paint_words(rect, {"", "missing", caption.empty() ? name : caption}, colour, colour, Font::bold);
        }
        const bool mere_consequence = finding != nullptr && finding->follows != 0;
        // Where cells are too small for words, a fault also sticks out of its lane.
        fill(with_text_ ? rect : rect.inset(0, -px(2)),
             mere_consequence ? mix(palette().canvas, colour, 0.35F) : colour, rounding);
        if (!with_text_) return;
        const Colour ink = mere_consequence ? palette().text : palette().on_strong;
        Words words = words_of(mark.call);
        if (!words.caption.empty()) describe::drawn("caption", words.caption, rect);
        words.detail = disputed_argument(run_.trace, mark.call, finding != nullptr ? finding->kind : Kind::extra_call);
        if (mark.kind == MarkKind::extra) (words.caption.empty() ? words.operation : words.caption).insert(0, "+ ");
        // The disputed argument must show, so with two lines it is the operation that gives way.
        if (!words.caption.empty() && rect.height() < px(44)) words.operation = std::exchange(words.detail, "");
        paint_words(rect, words, ink, ink, Font::bold);
    }

    void paint_selected_cell() const {
        const ProcessId process = session_.selection().process;
        if (selected_position() == no_id || session_.lanes().lane_of[process] == no_id) return;
        const RankLane& lane = session_.lanes().all[session_.lanes().lane_of[process]];
        for (const LaneArea::Placed& placed : area_.lanes) {
            if (&placed.lane != &lane) continue;
            outline(cell_of(placed.rect, selected_position()).inset(-px(2), -px(2)), palette().text, px(2), px(4));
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
        std::string text = quantity(loop.repeats, "repeat") + " of a loop, with " + quantity(std::ssize(cells), "call");
        if (!cells.empty()) {
            text += "\nIt begins with " + names_in(run_.trace, placed.lane.process, cells) + "\n" +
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
        } else if (const auto place =
                       shows_endings_ && pointed == layout_.size() ? ending_of(placed->lane.process) : std::nullopt) {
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
    float cell_width_ = 1;
    uint32_t first_ = 0;  // the positions in view
    uint32_t end_ = 0;
    uint32_t stride_ = 1;
    std::vector<uint32_t> edges_;  // the first column of every stride in view, and of the one after
    bool separate_ = false;
    bool with_text_ = false;
    std::map<std::tuple<FingerprintId, SiteId, StackId, LabelId>, Words> words_;
};

}  // namespace

void draw_aligned(App& app, Rect area) {
    const Session& session = app.document()->session;
    if (paint_why_empty(session, area)) return;
    const Rect band = area.cut_top(session.sheet().landmarks->steps.empty() ? 0 : px(19));
    AlignedView{app, area, band}.draw();
}

}  // namespace lockstep::viewer
