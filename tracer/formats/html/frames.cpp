// Stacks, and the source of their frames.
#include <fmt/core.h>

#include <algorithm>

#include "analysis/call_fields.hpp"
#include "analysis/stack_groups.hpp"
#include "formats/html/parts.hpp"

namespace lockstep::html {
namespace {

// Of a deeper stack, half of these come from each end.
constexpr size_t most_frames = 16;
constexpr size_t most_frames_with_source = 4;
constexpr size_t most_hang = 12;

std::string_view caveat_of(SourceLines::Origin origin) {
    if (origin == SourceLines::Origin::changed_file) return "This file has changed since the job ran.";
    return origin == SourceLines::Origin::unknown_file ? "This file may differ from the one that ran." : "";
}

// A phone has no room for the indentation that all lines share.
Markup source_listing(const SourceLines& found, int32_t marked) {
    size_t indent = std::string::npos;
    for (const std::string& line : found.lines) indent = std::min(indent, line.find_first_not_of(' '));
    Markup rows;
    int32_t number = found.first;
    for (const std::string& line : found.lines) {
        const std::string_view words = std::string_view{line}.substr(std::min(indent, line.size()));
        // A line that wraps goes on below its own start.
        const size_t hang = std::min(words.find_first_not_of(' '), most_hang) + 2;
        const Markup code = element(fmt::format(R"(td style="--hang:{}ch")", hang), text(words));
        rows += element(number == marked ? R"(tr class="here")" : "tr", element("th", std::to_string(number)) + code);
        ++number;
    }
    return element(R"(table class="source")", rows) + element(R"(p class="caveat")", caveat_of(found.origin));
}

}  // namespace

Markup frame_list(std::span<const Site* const> frames, SourceFinder& source, bool open) {
    Markup list;
    size_t with_source = 0;
    for (size_t index = 0; index < frames.size(); ++index) {
        if (index == most_frames / 2 && frames.size() > most_frames) {
            const auto left_out = static_cast<int64_t>(frames.size() - most_frames);
            list += element(R"(div class="frame dim")", counted(left_out, "more frame"));
            index = frames.size() - most_frames / 2;
        }
        const Site& frame = *frames[index];
        const bool is_own = frame.role == FrameRole::own;
        const Markup label = text(frame_label(frame, false), Room::word);
        const SourceLines found =
            is_own && with_source < most_frames_with_source ? source.lines_around(frame) : SourceLines{};
        if (found.lines.empty()) {
            list += element(is_own ? R"(div class="frame")" : R"(div class="frame dim")", label);
            continue;
        }
        list += element(with_source++ == 0 && open ? "details open" : "details",
                        element(R"(summary class="frame")", label) + source_listing(found, frame.line));
    }
    return list.empty() ? list : element(R"(div class="frames")", list);
}

}  // namespace lockstep::html
