#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "viewer/state/session.hpp"

namespace lockstep::viewer {

// The characters [first, end) of a text.
struct TextRange {
    size_t first = 0;
    size_t end = 0;
    bool operator==(const TextRange&) const = default;
};

// The words and numbers of `text` that differ from those at the same places in `reference`.
[[nodiscard]] std::vector<TextRange> differing_words(std::string_view text, std::string_view reference);

struct SourceLine {
    std::string caption;
    Site site;
    bool at_fault = false;
};

// The calls of one collective side by side, a column for each group of ranks that agree.
struct Comparison {
    struct Column {
        std::vector<ProcessId> processes;  // empty if these ranks left no record
        std::string ranks;
        bool suspect = false;
    };
    struct Value {
        std::string text;
        std::vector<TextRange> differences;
    };
    struct Line {
        std::string_view name;
        std::vector<Value> values;  // by column
        bool disputed = false;      // the finding is about it; other differences may well be legal

        [[nodiscard]] bool is_alike() const;
    };

    std::vector<Column> columns;
    std::vector<Line> lines;
    size_t columns_left_out = 0;
    bool of_messages = false;
    std::vector<SourceLine> sources;  // of the messages, which are all shown at once
    std::vector<Posted> with_data;    // those whose data was recorded
};

[[nodiscard]] Comparison compare_selection(const Run& run, const Selection& selection);
// It has no columns unless a message is selected, or a finding about messages.
[[nodiscard]] Comparison compare_messages(const Run& run, const Selection& selection);

}  // namespace lockstep::viewer
