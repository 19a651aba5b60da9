#include "analysis/stack_tree.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <span>
#include <unordered_map>

#include "analysis/stack_groups.hpp"
#include "model/text.hpp"

namespace lockstep {
namespace {

// Together they fill a few screens.
constexpr size_t most_odd_leaves = 16;
constexpr size_t most_large_leaves = 4;
// Of a longer run of frames, as in a recursion, half of these come from each end.
constexpr size_t most_frames_in_a_row = 24;

using Groups = std::vector<const StackGroup*>;
using Part = StackRow::Part;

class TreeWriter {
public:
    TreeWriter(const Trace& trace, bool all, std::vector<StackRow>& rows) : trace_{trace}, all_{all}, rows_{rows} {}

    void write(std::span<const StackGroup> tree, const std::string& title) {
        Groups groups;
        for (const StackGroup& group : tree) groups.push_back(&group);
        const Groups hidden = all_ ? Groups{} : take_all_but_a_few(groups);
        add(Part::root, "", title + ranks_of(groups, hidden), groups);
        write_branch(groups, 0, "", hidden.empty());
        if (hidden.empty()) return;
        add(Part::more_branches, "`- ", ranks_of(hidden) + ": at " + std::to_string(hidden.size()) + " other places",
            hidden);
    }

private:
    void add(Part part, std::string margin, std::string text, const Groups& groups, const Site* frame = nullptr) {
        rows_.push_back({part, std::move(margin), std::move(text), groups.front(), groups.size(), frame});
    }

    static Groups take_all_but_a_few(Groups& groups) {
        if (groups.size() <= most_odd_leaves + most_large_leaves + 1) return {};
        const auto others = groups.begin() + most_odd_leaves;
        std::ranges::stable_sort(others, groups.end(), {},
                                 [](const StackGroup* group) { return group->processes.size(); });
        Groups hidden{others, groups.end() - most_large_leaves};
        groups.erase(others, groups.end() - most_large_leaves);
        return hidden;
    }

    [[nodiscard]] std::string ranks_of(const Groups& groups, const Groups& more = {}) const {
        constexpr size_t fewest_to_count = 10;
        std::vector<int32_t> ranks;
        for (const Groups* const list : {&groups, &more}) {
            for (const StackGroup* const group : *list) {
                for (const ProcessId id : group->processes) ranks.push_back(trace_.processes[id].rank);
            }
        }
        std::ranges::sort(ranks);
        ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
        return ranks_text(ranks) + (ranks.size() >= fewest_to_count ? " (" + std::to_string(ranks.size()) + ")" : "");
    }

    // The groups by their frame at this depth, the fewest ranks first. One that has no more frames is alone.
    [[nodiscard]] std::vector<Groups> branches_of(const Groups& groups, size_t depth) const {
        std::vector<Groups> branches;
        std::unordered_map<std::string, size_t> indexes;
        for (const StackGroup* const group : groups) {
            const size_t index =
                depth < group->frames.size()
                    ? indexes.try_emplace(frame_label(*group->frames[depth], all_), branches.size()).first->second
                    : branches.size();
            if (index == branches.size()) branches.emplace_back();
            branches[index].push_back(group);
        }
        std::ranges::stable_sort(branches, {}, [](const Groups& branch) {
            size_t processes = 0;
            for (const StackGroup* const group : branch) processes += group->processes.size();
            return processes;
        });
        return branches;
    }

    void write_frames(const Groups& groups, std::span<const Site* const> frames, const std::string& margin) {
        constexpr size_t half = most_frames_in_a_row / 2;
        for (size_t index = 0; index < frames.size(); ++index) {
            if (!all_ && index == half && frames.size() > most_frames_in_a_row + 1) {
                add(Part::more_frames, margin,
                    "... " + std::to_string(frames.size() - most_frames_in_a_row) + " more frames", groups);
                index = frames.size() - half;
            }
            add(Part::frame, margin, frame_label(*frames[index], all_), groups, frames[index]);
        }
    }

    void write_leaf(const StackGroup& group, const std::string& margin) {
        std::string details = group.samples > 1 ? std::to_string(group.samples) + " samples" : "";
        const Process& process = trace_.processes[group.processes.front()];
        if (group.processes.size() == 1 && !process.host.empty()) {
            details += (details.empty() ? "" : "; ") + process.host + ", pid " + std::to_string(process.pid);
        }
        const std::string state = group.state.empty() ? "running" : group.state;
        add(Part::leaf, margin, state + (details.empty() ? "" : " (" + details + ")"), {&group});
    }

    void write_branch(const Groups& groups, size_t start, const std::string& margin, bool ends_margin = true) {
        size_t depth = start;
        std::vector<Groups> branches = branches_of(groups, depth);
        while (branches.size() == 1 && depth < groups.front()->frames.size()) branches = branches_of(groups, ++depth);
        write_frames(groups, std::span{groups.front()->frames}.subspan(start, depth - start), margin);
        if (groups.size() == 1) return write_leaf(*groups.front(), margin);
        for (const Groups& branch : branches) {
            const bool is_last = ends_margin && &branch == &branches.back();
            add(Part::branch, margin + (is_last ? "`- " : "+- "), ranks_of(branch), branch);
            write_branch(branch, depth, margin + (is_last ? "   " : "|  "));
        }
    }

    const Trace& trace_;
    bool all_;
    std::vector<StackRow>& rows_;
};

using Json = nlohmann::ordered_json;

Json frame_json(const Site& frame) {
    constexpr const char* roles[] = {"own", "entry", "inner"};
    return {{"site", frame.location()},   {"file", frame.file},     {"line", frame.line},
            {"function", frame.function}, {"module", frame.module}, {"role", roles[static_cast<size_t>(frame.role)]}};
}

Json group_json(const Trace& trace, const StackGroup& group) {
    Json json{{"world", group.world}, {"leading", group.leading}, {"state", group.state}};
    for (const ProcessId id : group.processes) json["ranks"].push_back(trace.processes[id].rank);
    for (const ProcessId id : group.processes) json["hosts"].push_back(trace.processes[id].host);
    for (const ProcessId id : group.processes) json["pids"].push_back(trace.processes[id].pid);
    json["activity"] = group.thread != nullptr ? Json(name_of(group.thread->activity)) : Json{};
    json["ran"] = group.thread != nullptr ? Json(group.thread->ran) : Json{};
    json["samples"] = group.samples;
    json["failure"] = nullptr;
    if (const Failure* const failure = group.failure) {
        json["failure"] = {{"cause", name_of(failure->cause)},
                           {"what", failure->what},
                           {"text", failure->text},
                           {"unwinding", failure->unwinding}};
    }
    Json& frames = json["frames"] = Json::array();
    for (const Site* const frame : group.frames) frames.push_back(frame_json(*frame));
    return json;
}

}  // namespace

std::vector<StackRow> stack_tree_rows(const Trace& trace, std::span<const StackGroup> groups, bool all) {
    std::vector<StackRow> rows;
    for (auto first = groups.begin(); first != groups.end();) {
        const auto end = std::find_if(first, groups.end(), [&](const StackGroup& group) {
            return group.world != first->world || group.leading != first->leading;
        });
        const std::string world =
            groups.front().world != groups.back().world ? "world " + std::to_string(first->world) + ", " : "";
        TreeWriter{trace, all, rows}.write({first, end}, world + (first->leading ? "" : "other threads of "));
        first = end;
    }
    return rows;
}

std::string stack_tree_text(const Trace& trace, const Analysis& analysis, bool all) {
    const std::vector<StackGroup> groups = group_stacks(trace, analysis, all);
    std::string text;
    for (const StackRow& row : stack_tree_rows(trace, groups, all)) {
        if (row.part == Part::root && !text.empty()) text += '\n';
        text += row.margin;
        if (row.part == Part::leaf) text += "=> ";
        text += printable(row.text);
        text += row.part == Part::more_branches ? ", which --all and --json show\n" : "\n";
    }
    return text;
}

std::string stacks_json(const Trace& trace, const Analysis& analysis, bool all) {
    Json stacks = Json::array();
    for (const StackGroup& group : group_stacks(trace, analysis, all)) stacks.push_back(group_json(trace, group));
    return Json{{"stacks", std::move(stacks)}}.dump(2, ' ', true, Json::error_handler_t::replace) + "\n";
}

}  // namespace lockstep
