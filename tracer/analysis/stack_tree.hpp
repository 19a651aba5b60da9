#pragma once

#include <string>

#include "analysis/analysis.hpp"

namespace lockstep {

// The ranks' stacks, merged from the outermost frame on into a tree with the odd ranks first. Without `all`, it has the
// user's frames and the libraries' entries, and of many branches only the oddest and the largest.
[[nodiscard]] std::string stack_tree_text(const Trace& trace, const Analysis& analysis, bool all);
// Every leaf of that tree, with its frames.
[[nodiscard]] std::string stacks_json(const Trace& trace, const Analysis& analysis, bool all);

}  // namespace lockstep
