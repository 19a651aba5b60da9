// Each pass replaces the repeats that it finds by one item, so the next finds the loops around them.
#include "viewer/state/loops.hpp"

#include <algorithm>
#include <functional>
#include <optional>
#include <utility>

#include "model/hash.hpp"
#include "model/ids.hpp"

namespace lockstep::viewer {
namespace {

// In items, for each pass.
constexpr uint32_t longest_bodies[] = {1, 4, 16, 64, 512, 8192, 8192};
// A body's rarest call must come at most so many times in it.
constexpr int most_periods_tried = 8;
// Less is quicker to read than a block is to open.
constexpr uint32_t fewest_repeats = 3;
constexpr uint32_t fewest_columns = 6;
constexpr auto levels = static_cast<uint32_t>(std::size(longest_bodies));

struct Item {
    Symbol symbol = unrepeatable;
    uint32_t column = 0;
};

bool begins_step(const Item& item) { return item.symbol % 2 == 1; }

class Pass {
public:
    // The last item is unrepeatable, and stands for the end.
    Pass(const std::vector<Item>& items, uint32_t level)
        : items_{items}, level_{level}, next_alike_(items.size()), compared_until_(longest_bodies[level] + 1) {
        // Symbols that share a bucket only cost a comparison.
        std::vector<uint32_t> nearest(1 << 16, no_id);
        for (auto index = static_cast<uint32_t>(items.size()); index-- > 0;)
            next_alike_[index] = std::exchange(nearest[items[index].symbol % nearest.size()], index);
    }

    std::vector<Item> shorten(std::vector<Loop>& loops) {
        std::vector<Item> shorter;
        uint32_t taken = 0;
        for (uint32_t index = 0; index < items_.size(); index = std::max(index + 1, taken)) {
            const std::optional<Repetition> found = repetition_at(index, taken);
            if (!found) continue;
            shorter.insert(shorter.end(), items_.begin() + taken, items_.begin() + found->first);
            shorter.push_back({symbol_of(*found), items_[found->first].column});
            taken = found->first + found->repeats * found->period;
            const uint32_t repeats = found->repeats - (items_[taken].symbol == unrepeatable ? 1 : 0);
            const Loop loop{items_[found->first].column, items_[found->first + repeats * found->period].column, repeats,
                            level_};
            if (repeats >= fewest_repeats && loop.end - loop.first >= fewest_columns) loops.push_back(loop);
        }
        shorter.insert(shorter.end(), items_.begin() + taken, items_.end());
        return shorter;
    }

private:
    struct Repetition {
        uint32_t first = 0;
        uint32_t period = 0;
        uint32_t repeats = 0;
    };

    [[nodiscard]] bool recurs(uint32_t index, uint32_t period) const {
        return items_[index].symbol != unrepeatable && items_[index].symbol == items_[index + period].symbol;
    }

    // It may begin as early as `earliest`.
    std::optional<Repetition> repetition_at(uint32_t index, uint32_t earliest) {
        uint32_t next = next_alike_[index];
        for (int tries = 0; tries < most_periods_tried && next != no_id; ++tries, next = next_alike_[next]) {
            const uint32_t period = next - index;
            if (period >= compared_until_.size()) break;
            if (index < compared_until_[period]) continue;
            uint32_t first = index, end = index;
            while (recurs(end, period)) ++end;
            compared_until_[period] = end;
            if (end == index) continue;
            while (first > earliest && recurs(first - 1, period)) --first;
            if (end - first < period) continue;
            // Repeats that are steps should begin where those do.
            const auto step = std::find_if(items_.begin() + first, items_.begin() + first + period, begins_step);
            if (step != items_.begin() + first + period) first = static_cast<uint32_t>(step - items_.begin());
            if (end - first >= period) return Repetition{first, period, (end - first) / period + 1};
        }
        return std::nullopt;
    }

    // The number of repeats is no part of it.
    [[nodiscard]] Symbol symbol_of(const Repetition& found) const {
        if (found.period == 1) return items_[found.first].symbol;
        uint64_t body = 0;
        for (uint32_t index = 0; index < found.period; ++index)
            body = hash_of(body, items_[found.first + index].symbol);
        return static_cast<Symbol>(body << 2) | 2 | (begins_step(items_[found.first]) ? 1 : 0);
    }

    const std::vector<Item>& items_;
    uint32_t level_;
    std::vector<uint32_t> next_alike_;
    std::vector<uint32_t> compared_until_;  // by period, so that no stretch is compared twice
};

void put_in_order(std::vector<Loop>& loops) {
    std::ranges::sort(loops, {}, [](const Loop& loop) { return std::pair{loop.first, ~loop.level}; });
}

// The stretches of columns that have one place and differ in their calls.
std::vector<Loop> find_library_calls(std::span<const Symbol> columns, std::span<const Symbol> places) {
    std::vector<Loop> found;
    for (uint32_t first = 0, next = 0; first < places.size(); first = next) {
        while (next < places.size() && places[next] == places[first]) ++next;
        if (places[first] == unrepeatable) continue;
        const uint32_t end = next == places.size() || places[next] == unrepeatable ? next - 1 : next;
        const std::span<const Symbol> calls = columns.subspan(first, end - first);
        if (std::ranges::adjacent_find(calls, std::not_equal_to{}) != calls.end())
            found.push_back({first, end, 1, levels});
    }
    return found;
}

// One search serves them all, since the symbols of each are made its own.
std::vector<Loop> find_loops_within(const std::vector<Loop>& stretches, std::span<const Symbol> columns) {
    std::vector<Symbol> symbols;
    std::vector<uint32_t> column_of;
    for (const Loop& stretch : stretches) {
        for (uint32_t column = stretch.first; column < stretch.end; ++column) {
            symbols.push_back(static_cast<Symbol>(hash_of(stretch.first, columns[column]) << 2) | 2);
            column_of.push_back(column);
        }
        // Keeps the stretches apart, and differs from all of their symbols in its lowest bits.
        symbols.push_back(stretch.end << 2 | 1);
        column_of.push_back(stretch.end);
    }
    std::vector<Loop> loops = find_loops(symbols);
    for (Loop& loop : loops) loop = {column_of[loop.first], column_of[loop.end], loop.repeats, loop.level};
    return loops;
}

}  // namespace

std::vector<Loop> find_loops(std::span<const Symbol> columns) {
    std::vector<Item> items;
    items.reserve(columns.size() + 1);
    for (const Symbol symbol : columns) items.push_back({symbol, static_cast<uint32_t>(items.size())});
    items.push_back({unrepeatable, static_cast<uint32_t>(items.size())});
    std::vector<Loop> loops;
    for (uint32_t level = 0; level < levels; ++level) items = Pass{items, level}.shorten(loops);
    put_in_order(loops);
    return loops;
}

std::vector<Loop> find_loops(std::span<const Symbol> columns, std::span<const Symbol> places) {
    const std::vector<Loop> library_calls = find_library_calls(columns, places);
    std::vector<Loop> loops = find_loops_within(library_calls, columns);
    loops.insert(loops.end(), library_calls.begin(), library_calls.end());
    for (Loop loop : find_loops(places)) {
        if (loop.level == 0 && std::ranges::binary_search(library_calls, loop.first, {}, &Loop::first)) continue;
        loop.level += levels + 1;
        loops.push_back(loop);
    }
    put_in_order(loops);
    return loops;
}

}  // namespace lockstep::viewer
