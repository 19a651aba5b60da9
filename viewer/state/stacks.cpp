#include "viewer/state/stacks.hpp"

#include <algorithm>
#include <tuple>

#include "viewer/state/cause.hpp"
#include "viewer/state/rank_place.hpp"

namespace lockstep::viewer {
namespace {

// 0 unless it holds for all of them.
int32_t guilt_of(const Run& run, const StackGroup& group) {
    const int32_t first = run.cause->guilt[group.processes.front()];
    const auto shares_it = [&](ProcessId id) { return run.cause->guilt[id] == first; };
    return group.leading && std::ranges::all_of(group.processes, shares_it) ? first : 0;
}

StackTree::Leaf make_leaf(const Run& run, const StackGroup& group) {
    StackTree::Leaf leaf{.process = group.processes.front(), .guilt = guilt_of(run, group)};
    // Only the group's own example tells which of a process's other threads is meant.
    for (size_t next = 0; !group.leading && !leaf.thread && next < group.processes.size(); ++next) {
        const std::vector<ThreadStack>& threads = run.verdict.trace.processes[group.processes[next]].snapshot->threads;
        const auto own = std::ranges::find(threads, group.thread, [](const ThreadStack& each) { return &each; });
        if (own != threads.end()) leaf = {group.processes[next], own - threads.begin()};
    }
    if (!group.leading) return leaf;
    const Standing& standing = run.standing(leaf.process);
    const auto waits_alike = [&](ProcessId id) { return run.standing(id).text == standing.text; };
    if (!group.call.empty())
        leaf.call =
            std::ranges::all_of(group.processes, waits_alike) ? RankPlace{run, leaf.process}.doing() : group.call;
    if (group.thread != nullptr && !standing.blocked) leaf.thread = 0;
    return leaf;
}

}  // namespace

StackTree::StackTree(const Run& run, bool all)
    : groups{group_stacks(run.verdict.trace, run.verdict.analysis, all)}, leading_group(run.trace.processes.size()) {
    std::ranges::stable_sort(groups, {}, [&](const StackGroup& group) {
        return std::tuple{group.world, !group.leading, guilt_of(run, group) == 0};
    });
    for (const StackGroup& group : groups) {
        leaves.push_back(make_leaf(run, group));
        has_frames |= !group.frames.empty();
        if (!group.leading) continue;
        ++places;
        for (const ProcessId id : group.processes) leading_group[id] = &group;
    }
    rows = stack_tree_rows(run.verdict.trace, groups, all);
    for (size_t row = 0; row < rows.size(); ++row) {
        if (rows[row].part != StackRow::Part::leaf) continue;
        leaves[rows[row].group - groups.data()].row = row;
        if (first_leaf == 0) first_leaf = row;
    }
}

}  // namespace lockstep::viewer
