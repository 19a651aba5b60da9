#include <fmt/core.h>

#include <algorithm>
#include <sstream>

#include "model/text.hpp"
#include "replay/replay.hpp"

namespace lockstep::replay {
namespace {

constexpr size_t most_groups = 16;
constexpr size_t most_rows = 8;

std::string outcome_text(Outcome outcome) {
    return outcome == Outcome::wrong_result ? "wrong result" : std::string{outcome_name(outcome)};
}

// Ranks to which the same thing happened.
struct Group {
    const RankResult* example;
    std::vector<int32_t> ranks;
    int64_t calls_done = 0;
    int64_t messages_done = 0;
};

bool fared_alike(const RankResult& one, const RankResult& other) {
    return one.outcome == other.outcome && (one.calls_done == 0) == (other.calls_done == 0) &&
           (one.messages_done == 0) == (other.messages_done == 0) && one.calls_failed == other.calls_failed &&
           std::ranges::equal(one.calls, other.calls, [](const CallResult& left, const CallResult& right) {
               return left.call == right.call && left.arguments == right.arguments && left.detail == right.detail;
           });
}

std::vector<Group> groups_of(const Result& result) {
    std::vector<Group> groups;
    for (const RankResult& rank : result.ranks) {
        auto group = std::ranges::find_if(groups, [&](const Group& each) { return fared_alike(*each.example, rank); });
        if (group == groups.end()) group = groups.insert(group, {&rank});
        group->ranks.push_back(rank.rank);
        group->calls_done += rank.calls_done;
        group->messages_done += rank.messages_done;
    }
    for (Group& group : groups) {
        std::ranges::sort(group.ranks);
        group.ranks.erase(std::unique(group.ranks.begin(), group.ranks.end()), group.ranks.end());
    }
    if (groups.size() > most_groups) {
        std::ranges::stable_sort(groups, std::greater{}, [](const Group& each) { return each.example->outcome; });
    }
    return groups;
}

// A short result is shown whole, and of a long one only the first elements that differ.
std::string values_text(const CallResult& call, int32_t rank, const std::string& margin) {
    std::vector<ValueRow> rows = call.values;
    const auto is_right = [](const ValueRow& row) {
        return !row.replayed_wrong && !row.recorded_wrong && !row.non_finite;
    };
    const auto got_nothing = [](const ValueRow& row) { return row.replayed.empty() || row.replayed == "untouched"; };
    if (std::ranges::all_of(rows, is_right) ||
        (call.outcome == Outcome::error && std::ranges::all_of(rows, got_nothing)))
        return "";
    if (call.elements > static_cast<int64_t>(most_rows)) std::erase_if(rows, is_right);
    rows.resize(std::min(rows.size(), most_rows));

    std::vector<std::string> lines(rows.size() + 1, margin);
    const auto add_column = [&](const std::string& heading, const auto& cell_of) {
        size_t width = 0;
        for (const ValueRow& row : rows) width = std::max(width, cell_of(row).size());
        if (width == 0) return;
        width = std::max(width, heading.size()) + 2;
        lines[0] += fmt::format("{:>{}}", heading, width);
        for (size_t row = 0; row < rows.size(); ++row) {
            lines[row + 1] += fmt::format("{:>{}}", cell_of(rows[row]), width);
        }
    };
    const auto marked = [](const std::string& value, bool wrong) {
        return wrong && !value.empty() ? "*" + value : value;
    };
    add_column(fmt::format("rank {}, element", rank), [](const ValueRow& row) {
        return row.array_index.size() == 1 ? std::to_string(row.array_index[0]) : shape_text(row.array_index);
    });
    add_column("recorded", [&](const ValueRow& row) { return marked(row.recorded, row.recorded_wrong); });
    add_column("replayed", [&](const ValueRow& row) { return marked(row.replayed, row.replayed_wrong); });
    add_column("expected", [](const ValueRow& row) { return row.expected; });
    std::string text;
    for (const std::string& line : lines) text += line + "\n";
    return text;
}

std::string counts_text(const Group& group) {
    const int64_t total = group.calls_done + group.messages_done;
    if (total == 0) return "no call";
    std::string text;
    if (group.calls_done > 0) text = fmt::format("{} {}", group.calls_done, group.calls_done == 1 ? "call" : "calls");
    if (group.messages_done > 0) {
        text += fmt::format("{}{} {}", text.empty() ? "" : ", ", group.messages_done,
                            group.messages_done == 1 ? "send or receive" : "sends and receives");
    }
    return total == 1 ? text : text + " in all";
}

std::string calls_text(const Group& group, const std::string& margin, bool with_values) {
    const RankResult& rank = *group.example;
    if (rank.calls.empty()) return counts_text(group) + "\n";
    std::string text;
    int64_t failures = 0;
    for (const CallResult& call : rank.calls) {
        text += (text.empty() ? "" : margin) +
                printable(call.call + (call.arguments.empty() ? "" : "  " + call.arguments)) + "\n";
        std::istringstream detail{call.detail};
        for (std::string line; std::getline(detail, line);) text += margin + "  " + printable(line) + "\n";
        if (with_values && &call == &rank.calls.front()) text += values_text(call, rank.rank, margin);
        failures += call.outcome != Outcome::clean ? 1 : 0;
    }
    if (rank.calls_failed > failures) {
        text += fmt::format("{}and {} more that failed\n", margin, rank.calls_failed - failures);
    }
    return text;
}

std::string outcomes_text(const Result& result) {
    std::string text;
    for (const std::string& change : result.changes) text += "  change: " + printable(change) + "\n";
    const std::vector<Group> groups = groups_of(result);
    size_t ranks_width = 0;
    size_t outcome_width = 0;
    for (const Group& group : groups) {
        ranks_width = std::max(ranks_width, ranks_text(group.ranks).size());
        outcome_width = std::max(outcome_width, outcome_text(group.example->outcome).size());
    }
    size_t tables = 0;
    for (const Group& group : std::span{groups}.first(std::min(groups.size(), most_groups))) {
        const std::string start = fmt::format("  {:<{}}  {:<{}}  ", ranks_text(group.ranks), ranks_width,
                                              outcome_text(group.example->outcome), outcome_width);
        const bool differs = group.example->calls_failed > 0 || group.example->calls_unlike_recorded > 0 ||
                             std::ranges::any_of(group.example->calls, &CallResult::non_finite);
        text += start + calls_text(group, std::string(start.size(), ' '), differs && ++tables <= 2);
    }
    if (groups.size() > most_groups) text += "  --json lists the other ranks.\n";
    return text + fmt::format("  outcome: {}. {}\n", outcome_text(result.outcome), printable(result.verdict));
}

}  // namespace

std::string result_text(const Result& result, const Result* before) {
    if (result.cancelled) return "The replay was cancelled.\n";
    std::string text = fmt::format("replay of {}: {} {} under {}\n", printable(result.title), result.ranks.size(),
                                   result.ranks.size() == 1 ? "rank" : "ranks", printable(result.library));
    if (before != nullptr) text += "before:\n" + outcomes_text(*before) + "after:\n";
    text += outcomes_text(result);
    for (const std::string& note : result.notes) text += "  note: " + printable(note) + "\n";
    if (!result.trace_path.empty()) {
        text += "  next: lockstep view " + printable(shell_quoted(result.trace_path)) + "\n";
    }
    return text;
}

}  // namespace lockstep::replay
