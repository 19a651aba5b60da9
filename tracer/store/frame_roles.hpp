#pragma once

#include <vector>

#include "store/origins.hpp"
#include "store/rows.hpp"
#include "symbols/debug_info.hpp"

namespace lockstep::store {

// Finds the user's frames and the libraries' entries in a stack, which comes innermost first.
[[nodiscard]] ResolvedCallSite sort_frames(std::vector<symbols::ResolvedFrame> frames, const spool::PathRules& rules,
                                           Origins& origins);

}  // namespace lockstep::store
