#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

// The columns that UTF-8 text takes in a terminal, at one per character.
[[nodiscard]] size_t text_width(std::string_view text);
// The text in an ANSI style such as "1;31", if `colour` is set.
[[nodiscard]] std::string styled(const std::string& text, std::string_view style, bool colour);

// Rows of cells in aligned columns. Cells are made printable, empty columns vanish, and a row's last cell runs on
// without widening its column.
class TextTable {
public:
    // One letter per column, 'l' or 'r'. Further columns are aligned left.
    explicit TextTable(std::string alignments = "") : alignments_{std::move(alignments)} {}

    void add(std::vector<std::string> cells, std::string style = "");
    [[nodiscard]] std::string text(std::string_view indent, bool colour) const;

private:
    struct Row {
        std::vector<std::string> cells;
        std::string style;
    };
    std::string alignments_;
    std::vector<Row> rows_;
};

}  // namespace lockstep
