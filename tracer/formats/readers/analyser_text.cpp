#include "formats/readers/analyser_text.hpp"

#include "formats/readers/scanner.hpp"
#include "formats/readers/torch_calls.hpp"

namespace lockstep::formats {
namespace {

constexpr auto npos = std::string_view::npos;
constexpr int most_other_lines = 8;

constexpr std::string_view headings[] = {"Not all ranks joining collective", "Collective sequence number",
                                         "Input/output mismatch in the collective"};
constexpr std::string_view labels[] = {"internal record id:",    "group info:",        "collective:",
                                       "missing ranks:",         "total input numel:", "total output numel:",
                                       "input sizes:",           "output sizes:",      "world size:",
                                       "expected ranks:",        "collective state:",  "error msg:",
                                       "collective stack trace:"};

std::optional<int64_t> number_in_heading(std::string_view line) {
    for (const std::string_view heading : headings) {
        if (const size_t start = line.find(heading); start != npos)
            return Scanner{line.substr(start)}.number_after("sequence number:");
    }
    return std::nullopt;
}

// A list of ranks or of errors may be long enough to have been wrapped.
bool may_go_on(std::string_view label, std::string_view value) {
    return label == "error msg:" || (contains(value, "{") && !contains(value, "}"));
}

}  // namespace

std::string_view AnalysedCall::field(std::string_view label) const {
    const auto found = fields.find(label);
    return found == fields.end() ? std::string_view{} : found->second;
}

bool AnalyserText::read_line(std::string_view line) {
    if (const std::optional<int64_t> seq =
            contains(line, "sequence number:") ? number_in_heading(line) : std::nullopt) {
        end_file();
        calls_.push_back({.seq = *seq});
        return open_ = true;
    }
    if (!open_) return false;
    if (in_stack_) {
        if (read_frame(line)) return true;
    } else {
        // An error's own words hold labels too, so the first in the line counts.
        const std::string_view label =
            std::ranges::min(labels, {}, [&](std::string_view each) { return line.find(each); });
        std::map<std::string_view, std::string>& fields = calls_.back().fields;
        if (const size_t start = line.find(label); start != npos && !fields.contains(label)) {
            fields[last_label_ = label] = line.substr(start + label.size());
            in_stack_ = label == "collective stack trace:";
            other_lines_ = 0;
            if (in_stack_) read_frame(fields[label]);
            return true;
        }
        if (!last_label_.empty() && may_go_on(last_label_, fields[last_label_]) &&
            fields[last_label_].size() < most_line_bytes) {
            (fields[last_label_] += ' ') += line;
            return true;
        }
    }
    if (++other_lines_ > most_other_lines) end_file();
    return false;
}

// "train_step at /srv/train.py:88"
bool AnalyserText::read_frame(std::string_view line) {
    const size_t at = line.find(" at ");
    std::vector<Site>& stack = calls_.back().stack;
    if (at == npos || stack.size() == most_frames) return false;
    const std::string_view place = line.substr(at + sizeof " at " - 1, most_name_bytes);
    const std::optional<Site> site =
        site_in(place, line.substr(0, at).substr(line.substr(0, at).find_last_of(" \t\"") + 1));
    if (!site) return false;
    stack.push_back(*site);
    other_lines_ = 0;
    return true;
}

void AnalyserText::end_file() {
    open_ = in_stack_ = false;
    last_label_ = {};
    other_lines_ = 0;
}

std::optional<std::vector<std::vector<int64_t>>> printed_shapes(std::string_view text) {
    Scanner scanner{text};
    std::vector<std::vector<int64_t>> shapes;
    if (!scanner.take("[")) return std::nullopt;
    while (scanner.take("[")) {
        std::vector<int64_t>& shape = shapes.emplace_back();
        while (!scanner.take("]")) {
            const std::optional<int64_t> length = scanner.number();
            if (!length || shape.size() == most_dimensions) return std::nullopt;
            shape.push_back(*length);
            scanner.take(",");
        }
        scanner.take(",");
    }
    return scanner.take("]") ? std::optional{shapes} : std::nullopt;
}

}  // namespace lockstep::formats
