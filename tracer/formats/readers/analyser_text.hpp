#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/readers/logged_run.hpp"

// What fr_trace, PyTorch's analyser of Flight Recorder dumps, prints about the calls that it could not match.
namespace lockstep::formats {

// One call, as the first rank that the analyser read had made it.
struct AnalysedCall {
    int64_t seq = no_seq;
    std::map<std::string_view, std::string> fields;  // by the analyser's label, such as "missing ranks:"
    std::vector<Site> stack;                         // innermost first

    [[nodiscard]] std::string_view field(std::string_view label) const;
};

class AnalyserText {
public:
    // Returns whether the line held anything of this format.
    bool read_line(std::string_view line);
    void end_file();

    [[nodiscard]] bool empty() const { return calls_.empty(); }
    [[nodiscard]] std::vector<AnalysedCall> take_calls() { return std::move(calls_); }

private:
    bool read_frame(std::string_view line);

    std::vector<AnalysedCall> calls_;
    bool open_ = false;
    bool in_stack_ = false;
    std::string_view last_label_;
    int other_lines_ = 0;
};

// Lists as Python prints them: "[[100, 1], [3]]". Null if the text is cut off.
[[nodiscard]] std::optional<std::vector<std::vector<int64_t>>> printed_shapes(std::string_view text);

[[nodiscard]] LoggedRun match_analysed_calls(const std::vector<AnalysedCall>& calls);

}  // namespace lockstep::formats
