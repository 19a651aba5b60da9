// The ends of a message side by side, or the messages of a finding.
#include <algorithm>
#include <array>

#include "model/path.hpp"
#include "model/text.hpp"
#include "viewer/state/call_text.hpp"
#include "viewer/state/comparison.hpp"

namespace lockstep::viewer {
namespace {

constexpr size_t most_sides = 8;

enum Fact : uint8_t { operation, data, peer, tag, outcome, comm, site, remark, posted, fact_count };
constexpr std::string_view fact_names[] = {"operation", "data", "peer",   "tag",   "outcome",
                                           "comm",      "site", "remark", "posted"};

struct Side {
    std::vector<int32_t> ranks;
    ProcessId process = no_id;
    std::array<std::string, fact_count> facts;
    std::optional<Site> line;
    Posted message;
};

Side side_of(const Run& run, const Posted& message) {
    const MessageOrigin& origin = *message.origin;
    Side side{.ranks = {origin.rank}, .process = message.process, .line = origin.place->site, .message = message};
    side.facts[operation] = origin.place->function;
    side.facts[data] = message.amount_text();
    side.facts[peer] = message.peer_text();
    if (!message.tag_text().empty()) side.facts[tag] = message.knows_tag ? std::to_string(message.tag) : "any";
    side.facts[comm] = origin.comm_title;
    side.facts[site] = origin.place->path;
    if (run.trace.processes[message.process].times_known)
        side.facts[posted] = "at " + duration_text(message.enter_ns - run.start_ns);
    side.facts[outcome] = message.outcome_text(run.running);
    return side;
}

// For ranks that are in a collective, or of which only a remark tells.
Side side_of(const Run& run, const RankGroup& group) {
    Side side;
    side.facts[remark] = group.remark;
    if (!group.call) return side;
    const Path path = path_of(run.verdict.trace, group.call);
    side.facts[operation] = call_name(run.verdict.trace, group.call);
    side.facts[site] = path.text();
    if (path.site != nullptr) side.line = *path.site;
    return side;
}

std::vector<Side> sides_of(const Run& run, const Finding& finding) {
    std::vector<Side> sides;
    for (size_t index = 0; index < finding.groups.size(); ++index) {
        const RankGroup& group = finding.groups[index];
        const auto mark = std::ranges::find_if(run.message_marks, [&](const MessageMark& each) {
            return each.finding == finding.id && each.group == index;
        });
        const bool has_message = mark != run.message_marks.end();
        Side& side = sides.emplace_back(has_message ? side_of(run, mark->message) : side_of(run, group));
        side.ranks = group.ranks;
        if (has_message && group.ranks.size() > 1)
            side.facts[remark] = "this is rank " + std::to_string(group.ranks.front()) + "'s; the others wait alike";
    }
    return sides;
}

// Two ends with different tags never met, so their data is beside the point.
Fact disputed_fact(const Finding* finding, const std::vector<Side>& sides) {
    if (finding == nullptr || finding->kind != Kind::message_mismatch || sides.size() != 2) return fact_count;
    return sides[0].facts[tag] != sides[1].facts[tag] && sides[1].facts[tag] != "any" ? tag : data;
}

void add_line(Comparison& comparison, const std::vector<Side>& sides, Fact fact, bool disputed) {
    if (std::ranges::all_of(sides, [&](const Side& side) { return side.facts[fact].empty(); })) return;
    Comparison::Line& line = comparison.lines.emplace_back(Comparison::Line{fact_names[fact], {}, disputed});
    for (const Side& side : sides) line.values.push_back({printable(side.facts[fact])});
    for (size_t end = 0; sides.size() == 2 && (fact == data || fact == tag) && end < 2; ++end)
        line.values[end].differences = differing_words(line.values[end].text, line.values[1 - end].text);
}

// Ranks at one line share it.
std::vector<SourceLine> sources_of(const std::vector<Side>& sides, const std::vector<Comparison::Column>& columns) {
    std::vector<SourceLine> sources;
    std::vector<std::vector<int32_t>> ranks;
    for (size_t index = 0; index < sides.size(); ++index) {
        const std::optional<Site>& line = sides[index].line;
        if (!line) continue;
        const auto same_line = [&](const SourceLine& each) { return each.site.description() == line->description(); };
        const size_t place = std::ranges::find_if(sources, same_line) - sources.begin();
        if (place == sources.size()) sources.push_back({.site = *line});
        ranks.resize(sources.size());
        ranks[place].insert(ranks[place].end(), sides[index].ranks.begin(), sides[index].ranks.end());
        std::ranges::sort(ranks[place]);
        ranks[place].erase(std::unique(ranks[place].begin(), ranks[place].end()), ranks[place].end());
        sources[place].caption = ranks_text(ranks[place]);
        sources[place].at_fault |= columns[index].suspect;
    }
    return sources;
}

}  // namespace

Comparison compare_messages(const Run& run, const Selection& selection) {
    const Finding* const finding = run.finding_in_verdict(selection.finding);
    std::vector<Side> sides;
    if (selection.exchange) {
        for (const Posted* const end : {&selection.exchange->send(), &selection.exchange->receive()}) {
            if (*end) sides.push_back(side_of(run, *end));
        }
    } else if (!selection.call && finding != nullptr && leading_message(*finding) != nullptr) {
        sides = sides_of(run, *finding);
    }
    Comparison comparison{.columns_left_out = sides.size() - std::min(sides.size(), most_sides)};
    sides.resize(sides.size() - comparison.columns_left_out);
    for (const Side& side : sides) {
        const bool suspect = finding != nullptr && std::ranges::binary_search(finding->suspects, side.ranks.front());
        comparison.columns.push_back({.ranks = ranks_text(side.ranks), .suspect = suspect});
        if (side.process != no_id) comparison.columns.back().processes = {side.process};
        if (side.message.data_key != 0) comparison.with_data.push_back(side.message);
    }
    comparison.of_messages = !sides.empty();
    comparison.sources = sources_of(sides, comparison.columns);
    const Fact disputed = disputed_fact(finding, sides);
    for (uint8_t fact = 0; fact < fact_count; ++fact)
        add_line(comparison, sides, static_cast<Fact>(fact), fact == disputed);
    return comparison;
}

}  // namespace lockstep::viewer
