#include "analysis/text_table.hpp"

#include <algorithm>

#include "model/text.hpp"

namespace lockstep {

size_t text_width(std::string_view text) {
    return std::ranges::count_if(text, [](char byte) { return (static_cast<unsigned char>(byte) & 0xc0) != 0x80; });
}

std::string styled(const std::string& text, std::string_view style, bool colour) {
    return colour && !style.empty() ? "\033[" + std::string{style} + "m" + text + "\033[0m" : text;
}

void TextTable::add(std::vector<std::string> cells, std::string style) {
    for (std::string& cell : cells) cell = printable(cell);
    rows_.push_back({std::move(cells), std::move(style)});
}

std::string TextTable::text(std::string_view indent, bool colour) const {
    const auto to_the_right = [&](size_t column) { return column < alignments_.size() && alignments_[column] == 'r'; };
    std::vector<size_t> widths;
    for (const Row& row : rows_) {
        widths.resize(std::max(widths.size(), row.cells.size()));
        for (size_t column = 0; column < row.cells.size(); ++column) {
            const bool runs_on = column + 1 == row.cells.size() && !to_the_right(column);
            if (!runs_on) widths[column] = std::max(widths[column], text_width(row.cells[column]));
        }
    }
    std::string text;
    for (const Row& row : rows_) {
        std::string line;
        for (size_t column = 0; column < row.cells.size(); ++column) {
            const std::string& cell = row.cells[column];
            if (widths[column] == 0 && cell.empty()) continue;
            const std::string padding(widths[column] - std::min(widths[column], text_width(cell)), ' ');
            line += (to_the_right(column) ? padding + cell : cell + padding) + "  ";
        }
        line.erase(line.find_last_not_of(' ') + 1);
        text += std::string{indent} + styled(line, row.style, colour) + "\n";
    }
    return text;
}

}  // namespace lockstep
