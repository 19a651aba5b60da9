// One finding: who did what, the help, the source and the calls around it.
#include <fmt/core.h>

#include <algorithm>

#include "analysis/call_fields.hpp"
#include "analysis/report.hpp"
#include "formats/html/parts.hpp"
#include "model/text.hpp"

namespace lockstep::html {
namespace {

constexpr size_t most_remarks = 12;
constexpr size_t most_places = 6;
constexpr size_t most_comms = 2;

Markup argument_markup(const std::string& ours, const std::string& theirs) {
    if (ours == theirs || ours.size() > static_cast<size_t>(Room::word)) return element("code", ours, Room::word);
    const auto [first, end] = differing_words(ours, theirs);
    return element("code", text(ours.substr(0, first)) + element("mark", ours.substr(first, end - first)) +
                               text(ours.substr(end)));
}

// A row's cells are its ranks, then a call's arguments and path, and then a remark.
Markup rank_rows(const Finding& finding, FindingParts parts) {
    for (size_t row = 0; row < parts.groups.size(); ++row) {
        if (!parts.groups[row].remark.empty()) parts.cells[row].pop_back();
    }
    Markup rows;
    for (size_t row = 0; row < parts.groups.size(); ++row) {
        const RankGroup& group = parts.groups[row];
        const std::vector<std::string>& cells = parts.cells[row];
        const bool at_fault = is_suspect(finding, group);
        const bool is_compared = at_fault && parts.rows_should_agree && parts.cells.front().size() == cells.size();
        const std::vector<std::string>& usual = is_compared ? parts.cells.front() : cells;
        Markup what;
        for (size_t cell = 1; cell + 1 < cells.size(); ++cell) {
            if (!cells[cell].empty())
                what += argument_markup(printable(cells[cell]), printable(usual[cell])) + text(" ");
        }
        if (cells.size() > 1) what += element("small", cells.back());
        what += element("div", group.remark);
        rows += element(at_fault ? R"(div class="fault")" : "div",
                        element("dt", ranks_text(group.ranks)) + element("dd", what));
    }
    if (parts.hidden_ranks > 0)
        rows += element("div", element("dt", "and " + counted(static_cast<int64_t>(parts.hidden_ranks), "more rank")));
    return rows.empty() ? rows : element(R"(dl class="ranks")", rows);
}

// Innermost first.
std::vector<const Site*> frames_of(const Trace& trace, const FindingPlace& place) {
    std::vector<const Site*> frames;
    if (place.group != nullptr && !place.group->stack.empty()) {
        for (const SiteId frame : place.group->stack) frames.push_back(&trace.sites[frame]);
        return frames;
    }
    frames.assign(place.path.entries.rbegin(), place.path.entries.rend());
    if (place.path.site != nullptr) frames.push_back(place.path.site);
    frames.insert(frames.end(), place.path.callers.begin(), place.path.callers.end());
    return frames;
}

// Groups that are at the same place, and have nothing of their own to say there.
struct SharedPlace {
    std::vector<const Site*> frames;
    std::string remark;
    std::vector<int32_t> ranks;
    bool at_fault = false;
};

std::vector<SharedPlace> shared_places(const PageFacts& facts, const Finding& finding) {
    std::vector<SharedPlace> shared;
    for (const FindingPlace& place : facts.places.of(finding)) {
        const RankGroup* const group = place.group;
        SharedPlace next{frames_of(facts.verdict.trace, place), group && !group->stack.empty() ? group->remark : ""};
        auto same = std::ranges::find_if(
            shared, [&](const SharedPlace& each) { return each.frames == next.frames && each.remark == next.remark; });
        if (same == shared.end()) same = shared.insert(same, std::move(next));
        same->at_fault |= place.at_fault;
        if (group == nullptr && !place.at_fault) continue;
        const std::vector<int32_t>& ranks = group ? group->ranks : finding.suspects;
        same->ranks.insert(same->ranks.end(), ranks.begin(), ranks.end());
    }
    shared.resize(std::min(shared.size(), most_places));
    for (SharedPlace& place : shared) {
        std::ranges::sort(place.ranks);
        place.ranks.erase(std::unique(place.ranks.begin(), place.ranks.end()), place.ranks.end());
    }
    return shared;
}

Markup code_section(const PageFacts& facts, const Finding& finding) {
    Markup section;
    for (const SharedPlace& place : shared_places(facts, finding)) {
        const Markup who = element("b", place.ranks.empty() ? "" : ranks_text(place.ranks));
        section +=
            element(place.at_fault ? R"(div class="place fault")" : R"(div class="place")",
                    element("h4", who + text(" " + place.remark)) + frame_list(place.frames, facts.source, true));
    }
    return section.empty() ? section : element("section", element("h3", "In the code") + section);
}

// A deadlock may lie on several communicators.
Markup calls_section(const Excerpt& verdict, const Finding& finding) {
    std::vector<std::pair<CommId, uint32_t>> columns;
    const auto add = [&](CommId comm, uint32_t column) {
        const bool is_new = std::ranges::count(columns, comm, &std::pair<CommId, uint32_t>::first) == 0;
        if (comm != no_id && is_new && column < verdict.analysis.alignments[comm].columns() &&
            columns.size() < most_comms) {
            columns.emplace_back(comm, column);
        }
    };
    const auto add_call = [&](CallRef call) {
        const CommId comm = call ? verdict.trace.context(call).comm : no_id;
        if (comm != no_id) add(comm, verdict.analysis.alignments[comm].column_of(verdict.trace, call));
    };
    add(finding.comm, finding.column);
    add_call(finding.call);
    for (const RankGroup& group : finding.groups) add_call(group.call);
    Markup section;
    for (const auto& [comm, column] : columns) {
        const Markup heading = text("Calls on ") + element("span", verdict.trace.comms[comm].title(), Room::word);
        section += element("h3", heading) + aligned_calls(verdict, comm, column, &finding);
    }
    return section.empty() ? section : element("section", section);
}

}  // namespace

Markup finding_heading(const Finding& finding) {
    return element(R"(span class="badge")", severity_name(finding.severity)) + text(" ") +
           element(R"(span class="title")", finding.title) + text(" ") +
           element(R"(span class="dim")", fmt::format("finding {}", finding.id));
}

Markup finding_body(const PageFacts& facts, const Finding& finding) {
    const FindingParts parts = finding_parts(facts.verdict.trace, finding, {.trace_path = facts.trace_name});
    Markup story = element(R"(p class="message")", finding.message, Room::paragraph) + rank_rows(finding, parts);
    for (size_t index = 0; index < std::min(parts.remarks.size(), most_remarks); ++index)
        story += element(R"(p class="dim")", parts.remarks[index], Room::paragraph);
    Markup help = element("h3", "What to do") + element("p", finding.help, Room::paragraph);
    for (const std::string& command : parts.commands) help += element("pre", command);
    return story + element(R"(section class="help")", help) +
           element(R"(div class="evidence")", code_section(facts, finding) + calls_section(facts.verdict, finding));
}

}  // namespace lockstep::html
