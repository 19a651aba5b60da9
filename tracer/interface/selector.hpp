#pragma once

#include <charconv>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// Reads the items of --payload-only, for the tracer and for `lockstep run`, which checks them before a job starts.
namespace lockstep {

struct SelectorItems {
    struct SourceLine {
        std::string file;
        int32_t line = 0;
    };
    std::vector<SourceLine> sites;
    std::vector<std::string> labels;
    std::vector<std::pair<int64_t, int64_t>> seq_ranges;
    std::vector<std::pair<int64_t, int64_t>> rank_ranges;
};

[[nodiscard]] inline std::optional<int64_t> whole_number(std::string_view text) {
    int64_t value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    return error == std::errc{} && end == text.data() + text.size() && value >= 0 ? std::optional{value} : std::nullopt;
}

// Returns whether the item is well formed.
[[nodiscard]] inline bool add_selector_item(SelectorItems& selector, std::string_view item) {
    const std::string_view value = item.substr(item.find('=') + 1);
    if (item.starts_with("label=")) {
        selector.labels.emplace_back(value);
        return true;
    }
    if (item.starts_with("site=")) {
        const size_t colon = value.rfind(':');
        const std::optional<int64_t> line = whole_number(value.substr(colon + 1));
        if (colon == std::string_view::npos || !line) return false;
        selector.sites.push_back({.file = std::string{value.substr(0, colon)}, .line = static_cast<int32_t>(*line)});
        return true;
    }
    const size_t dash = value.find('-');
    const std::optional<int64_t> first = whole_number(value.substr(0, dash));
    const std::optional<int64_t> last =
        value.ends_with('-') ? std::numeric_limits<int64_t>::max() : whole_number(value.substr(dash + 1));
    const bool names_ranks = item.starts_with("rank=");
    if (!(names_ranks || item.starts_with("seq=")) || !first || !last || *first > *last) return false;
    (names_ranks ? selector.rank_ranges : selector.seq_ranges).emplace_back(*first, *last);
    return true;
}

}  // namespace lockstep
