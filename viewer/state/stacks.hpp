#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/stack_groups.hpp"
#include "analysis/stack_tree.hpp"
#include "viewer/state/run.hpp"

namespace lockstep::viewer {

// The tree of `lockstep stacks`, with the suspects before other ranks that are as few.
struct StackTree {
    // What the view needs to know of a StackGroup.
    struct Leaf {
        ProcessId process = no_id;     // the one that a click selects
        std::optional<size_t> thread;  // in its snapshot
        int32_t guilt = 0;
        std::string call;  // where they wait, with peer and tag if they share those
        size_t row = 0;
    };

    StackTree(const Run& run, bool all);
    StackTree(const StackTree&) = delete;
    StackTree& operator=(const StackTree&) = delete;

    [[nodiscard]] const Leaf& leaf_of(const StackRow& row) const { return leaves[row.group - groups.data()]; }

    std::vector<StackGroup> groups;
    std::vector<Leaf> leaves;  // by group
    std::vector<StackRow> rows;
    std::vector<const StackGroup*> leading_group;  // by ProcessId; null for a process that has only just started
    size_t first_leaf = 0;                         // its row
    int64_t places = 0;                            // of the leading threads
    bool has_frames = false;
};

}  // namespace lockstep::viewer
