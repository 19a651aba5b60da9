#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "analysis/analysis.hpp"

namespace lockstep {

struct StackGroup;

// One line of a tree of stacks.
struct StackRow {
    enum class Part : uint8_t { root, branch, frame, more_frames, leaf, more_branches };

    Part part = Part::root;
    std::string margin;  // three characters for each level: "+- " and "`- " begin a branch, "|  " passes one by
    std::string text;
    const StackGroup* group = nullptr;  // the first of those that the row is about
    size_t groups = 0;
    const Site* frame = nullptr;
};

// The ranks' stacks, merged from the outermost frame on into a tree with the odd ranks first. Each world has a tree,
// and another for its other threads. Without `all`, it has the user's frames and the libraries' entries, and of many
// branches only the oddest and the largest.
[[nodiscard]] std::vector<StackRow> stack_tree_rows(const Trace& trace, std::span<const StackGroup> groups, bool all);
[[nodiscard]] std::string stack_tree_text(const Trace& trace, const Analysis& analysis, bool all);
// Every leaf of that tree, with its frames.
[[nodiscard]] std::string stacks_json(const Trace& trace, const Analysis& analysis, bool all);

}  // namespace lockstep
