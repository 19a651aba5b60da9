// Recorded arrays in their own shape. Only the cells in view are read, so the cost follows the pixels.
#include "viewer/panels/value_table.hpp"

#include <fmt/core.h>

#include <utility>

#include "model/text.hpp"
#include "viewer/state/call_text.hpp"

namespace lockstep::viewer {
namespace {

constexpr float row_height = 18;
constexpr float least_pane_width = 112;
constexpr float pane_gap = 12;
constexpr int64_t least_columns = 2;  // in view, of each array
constexpr int64_t sampled_cells = 32;

Colour heat_colour(float heat, float strength) {
    return mix(palette().canvas, heat < 0 ? palette().blocked : palette().transfer, 0.12F + strength * std::abs(heat));
}

// Five digits, or up to eight where those spare an exponent.
std::string short_text(double number) {
    const bool is_large = std::abs(number) >= 1e4 && std::abs(number) < 1e8;
    return is_large ? fmt::format("{:.0f}", number) : fmt::format("{:.5g}", number);
}

class ValueTable {
public:
    ValueTable(ValueView& view, Rect area) : view_{view}, grid_{view.grid} {
        const bool has_columns = grid_.shape.size() > 1;
        const float labels_width = text_width(grid_.index_text({grid_.rows - 1, 0}, false), Font::mono) + px(14);
        cell_width_ = widest_text() + px(12);
        const float least_width =
            std::max(px(least_pane_width), cell_width_ * static_cast<float>(std::min(grid_.columns, least_columns)));
        map_width_ = px(std::max(12.0F, 3 * static_cast<float>(grid_.stripes)));
        const float per_array = least_width + px(pane_gap) + map_width_ + px(3);
        panes_ = std::min(grid_.arrays.size(),
                          static_cast<size_t>(std::max(1.0F, (area.width() - labels_width) / per_array)));

        maps_ = area.cut_right((map_width_ + px(3)) * static_cast<float>(panes_)).inset(0, px(4));
        heads_ = area.cut_top(px(has_columns ? 38 : 22));
        heads_.cut_left(labels_width);
        labels_ = area.cut_left(labels_width);
        cells_ = area;
        const float room = std::floor(area.width() / static_cast<float>(panes_)) - px(pane_gap);
        columns_ = std::clamp<int64_t>(static_cast<int64_t>(room / cell_width_), 1, grid_.columns);
        rows_ = std::clamp<int64_t>(static_cast<int64_t>(area.height() / px(row_height)), 1, grid_.rows);
        // Few columns spread out, so that the array's name and shape fit above them.
        cell_width_ = std::max(cell_width_, std::floor(std::min(room, px(200)) / static_cast<float>(columns_)));
    }

    size_t draw(bool sideways) {
        const bool hovered = handle_mouse(sideways);
        const GridPlace corner{static_cast<int64_t>(view_.top_row), static_cast<int64_t>(view_.left_column)};
        Rect labels = labels_.inset(px(6), 0);
        for (int64_t row = corner.row; row < corner.row + rows_; ++row) {
            paint_text(labels.cut_top(px(row_height)), grid_.index_text({row, 0}, false),
                       view_.marked && view_.marked->row == row ? palette().text : palette().faint, Font::mono,
                       Align::right);
        }
        const float pane_width = cell_width_ * static_cast<float>(columns_);
        for (size_t array = 0; array < panes_; ++array) {
            const float left = cells_.left + (pane_width + px(pane_gap)) * static_cast<float>(array);
            paint_head(grid_.arrays[array], heads_.between(left, left + pane_width), corner.column);
            Rect pane = cells_.between(left, left + pane_width);
            for (GridPlace place = corner; place.row < corner.row + rows_; ++place.row) {
                Rect row = pane.cut_top(px(row_height));
                for (place.column = corner.column; place.column < corner.column + columns_; ++place.column)
                    paint_cell(array, place, row.cut_left(cell_width_), hovered);
            }
            paint_map(array);
        }
        return panes_;
    }

private:
    // Several columns would not fit with all digits. The tooltip has those.
    [[nodiscard]] std::string text_of(const Element& element) const {
        if (grid_.columns == 1 || !is_inexact(element.dtype)) return element.text();
        if (info(element.dtype).kind == NumberKind::floating) return short_text(element.number());
        const Number value = load_number(element.dtype, element.bytes);
        return fmt::format("{:.4g}{:+.4g}j", static_cast<double>(value.real()), static_cast<double>(value.imag()));
    }

    [[nodiscard]] float widest_text() const {
        const Dtype dtype = grid_.arrays.front().layout.dtype();
        const bool is_whole = !is_inexact(dtype) && dtype != Dtype::mixed;
        const auto letters_of = [&](double number) {
            return (is_whole ? fmt::format("{:.0f}", number) : short_text(number)).size();
        };
        size_t letters = std::max(
            {size_t{4}, letters_of(grid_.lowest), letters_of(grid_.highest), std::to_string(grid_.columns - 1).size()});
        for (size_t array = 0; array < grid_.arrays.size(); ++array) {
            for (int64_t sample = 0; sample < sampled_cells; ++sample) {
                const GridPlace place{sample * grid_.rows / sampled_cells, sample % grid_.columns};
                if (const std::optional<Element> element = grid_.element(array, place))
                    letters = std::max(letters, text_of(*element).size());
            }
        }
        return text_width(std::string(letters, '0'), Font::mono);
    }

    [[nodiscard]] Rect map_of(size_t array) const {
        const float left = maps_.left + (map_width_ + px(3)) * static_cast<float>(array);
        return maps_.between(left, left + map_width_);
    }

    void centre_on(double row, double column) {
        view_.top_row = row - static_cast<double>(rows_ - 1) / 2;
        view_.left_column = column - static_cast<double>(columns_ - 1) / 2;
    }

    // Returns whether the pointer rests on the cells.
    bool handle_mouse(bool sideways) {
        const ImGuiIO& io = ImGui::GetIO();
        if (std::exchange(view_.reveal, false))
            centre_on(static_cast<double>(view_.marked->row), static_cast<double>(view_.marked->column));
        const Touch on_cells = touch("values", cells_);
        describe::drawn("area", "values", cells_);
        if (on_cells.held) {
            view_.top_row -= io.MouseDelta.y / px(row_height);
            view_.left_column -= io.MouseDelta.x / cell_width_;
        }
        bool hovered = on_cells.hovered;
        for (size_t array = 0; array < panes_; ++array) {
            const Rect map = map_of(array);
            const Touch on_map = touch("map " + std::to_string(array), map);
            describe::drawn("map", grid_.arrays[array].name, map);
            if (on_map.hovered && !on_map.held) tooltip("All of " + grid_.arrays[array].name + "\nClick to go there.");
            hovered |= on_map.hovered;
            if (!on_map.held || !ImGui::IsMousePosValid()) continue;
            centre_on(static_cast<double>(grid_.rows) * (io.MousePos.y - map.top) / (map.size().y - 1),
                      static_cast<double>(grid_.columns) * (io.MousePos.x - map.left) / (map.size().x - 1));
        }
        if (hovered) {
            view_.top_row -= sideways ? 0 : 3 * io.MouseWheel;
            view_.left_column -= io.MouseWheelH + (sideways ? io.MouseWheel : 0);
        }
        view_.top_row = std::clamp(view_.top_row, 0.0, static_cast<double>(grid_.rows - rows_));
        view_.left_column = std::clamp(view_.left_column, 0.0, static_cast<double>(grid_.columns - columns_));
        return on_cells.hovered && !on_cells.held;
    }

    void paint_head(const NamedArray& array, Rect head, int64_t first_column) const {
        fill(Rect{head}.cut_bottom(px(1)), palette().border);
        Rect title = head.cut_top(px(21));
        describe::drawn("array", array.name, title);
        paint_next(title, array.name, array.suspect ? palette().error : palette().text, Font::bold, 6);
        const std::string typed = array_text(array.layout);
        paint_text(title, text_width(typed, Font::small) <= title.width() ? typed : shape_text(array.layout.shape()),
                   palette().dim, Font::small);
        for (int64_t column = first_column; grid_.shape.size() > 1 && column < first_column + columns_; ++column) {
            paint_text(head.cut_left(cell_width_).inset(px(5), 0), std::to_string(column),
                       view_.marked && view_.marked->column == column ? palette().text : palette().faint, Font::small,
                       Align::right);
        }
    }

    void paint_cell(size_t array, GridPlace place, Rect cell, bool hovered) const {
        const std::optional<Element> element = grid_.element(array, place);
        const std::string text = element ? text_of(*element) : "";
        if (hovered && cell.contains(ImGui::GetMousePos())) tooltip(all_at(place));
        cell.cut_right(px(1));
        cell.cut_top(px(1));
        if (!element) {
            hatch(cell, palette().raised);
        } else {
            const double number = element->number();
            const bool finite = std::isfinite(number);
            fill(cell, finite ? heat_colour(grid_.heat_of(number), 0.5F) : palette().error);
            paint_text(cell.inset(px(4), 0), text, finite ? palette().text : palette().on_strong, Font::mono,
                       Align::right);
        }
        if (marks_differences() && grid_.differs_at(place)) {
            fill(Rect{cell}.cut_left(px(2)), palette().warning);
            describe::drawn("differs", text, cell);
        }
        if (view_.marked == place) outline(cell, palette().text, px(1));
        if (describe::enabled()) {
            describe::drawn(view_.marked == place ? "marked" : "value",
                            fmt::format("{} {} {}", grid_.arrays[array].name, grid_.index_text(place), text), cell);
        }
    }

    // Inputs often differ nearly everywhere, and marks on all cells would tell nothing.
    [[nodiscard]] bool marks_differences() const { return 2 * grid_.differences.count <= grid_.rows * grid_.columns; }

    [[nodiscard]] std::string all_at(GridPlace place) const {
        std::string text = "Element " + grid_.index_text(place);
        for (size_t array = 0; array < grid_.arrays.size(); ++array) {
            const std::optional<Element> element = grid_.element(array, place);
            text += fmt::format("\n{}: {}", grid_.arrays[array].name, element ? element->text() : "none");
        }
        return text;
    }

    void paint_map(size_t array) const {
        const Rect map = map_of(array);
        // The part of the map for `size` places from `first` on, out of `all`.
        const auto part = [&](GridPlace first, GridPlace size, GridPlace all) {
            const auto along = [](float from, float length, int64_t index, int64_t count) {
                return from + std::round(length * static_cast<float>(index) / static_cast<float>(count));
            };
            return Rect{along(map.left, map.width(), first.column, all.column),
                        along(map.top, map.height(), first.row, all.row),
                        along(map.left, map.width(), first.column + size.column, all.column),
                        along(map.top, map.height(), first.row + size.row, all.row)};
        };
        for (int64_t index = 0; index < grid_.bands * grid_.stripes; ++index) {
            const GridPlace block{index / grid_.stripes, index % grid_.stripes};
            const ValueGrid::Patch& patch = grid_.patch(array, block.row, block.column);
            Rect rect = part(block, {1, 1}, {grid_.bands, grid_.stripes});
            if (patch.heat) fill(rect, heat_colour(*patch.heat, 0.88F));
            if (patch.differs && marks_differences()) fill(Rect{rect}.cut_left(px(3)), palette().warning);
            if (!patch.non_finite) continue;
            fill(rect, palette().error);
            describe::drawn("hot", grid_.arrays[array].name, rect);
        }
        Rect seen = part({static_cast<int64_t>(view_.top_row), static_cast<int64_t>(view_.left_column)},
                         {rows_, columns_}, {grid_.rows, grid_.columns});
        seen = seen.inset(std::min(-px(1), seen.width() / 2 - px(3)), std::min(-px(1), seen.height() / 2 - px(3)));
        outline(seen, palette().text, px(1));
    }

    ValueView& view_;
    const ValueGrid& grid_;
    Rect heads_, labels_, cells_, maps_;
    float cell_width_ = 0;
    float map_width_ = 0;
    size_t panes_ = 1;
    int64_t rows_ = 1;  // in view
    int64_t columns_ = 1;
};

void paint_scale(const ValueGrid& grid, Rect row) {
    constexpr int steps = 10;
    const std::string low = short_text(grid.lowest);
    const std::string high = short_text(grid.highest);
    if (grid.lowest == grid.highest || row.width() < text_width(low + high, Font::small) + px(4 * steps + 12)) return;
    paint_next(row, low, palette().dim, Font::small, 4);
    for (int step = 0; step < steps; ++step) {
        const double share = step / (steps - 1.0);
        fill(row.cut_left(px(4)).middle(px(10)),
             heat_colour(grid.heat_of(std::lerp(grid.lowest, grid.highest, share)), 0.88F));
    }
    row.cut_left(px(4));
    paint_text(row, high, palette().dim, Font::small);
}

}  // namespace

void draw_value_controls(ValueView& view, Rect row) {
    const ValueGrid& grid = view.grid;
    const auto offer = [&](const ValueGrid::Tally& tally, std::string_view what, std::string_view places) {
        if (tally.count == 0) return;
        const std::string label = fmt::format("{} {}{}", what, grid.index_text(tally.first),
                                              tally.count > 1 ? " and " + grouped(tally.count - 1) + " more" : "");
        if (button_left(row, label)) view.mark(tally.first);
        explain(fmt::format("Go to the first of {} {} (j)", quantity(tally.count, "place"), places));
    };
    offer(grid.non_finite, "NaN or Inf at", "with a NaN or an infinity");
    offer(grid.differences, "Differs at", "where these arrays differ");
    if (grid.arrays.size() > 1 && grid.differences.count == 0)
        paint_next(row, "These are equal", palette().dim, Font::small);
    row.cut_left(px(6));
    paint_scale(grid, row);
}

size_t draw_value_table(ValueView& view, Rect area, bool sideways) {
    fill(area, palette().canvas);
    const Clip clip{area};
    area.cut_right(px(4));
    return ValueTable{view, area}.draw(sideways);
}

}  // namespace lockstep::viewer
