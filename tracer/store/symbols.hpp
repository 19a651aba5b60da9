#pragma once

#include <vector>

#include "store/origins.hpp"
#include "store/rows.hpp"
#include "symbols/debug_info.hpp"

namespace lockstep::store {

// Turns a spool's stacks into paths, from files on this machine only.
class Symbols {
public:
    [[nodiscard]] ResolvedCallSite resolve(const std::vector<spool::Frame>& frames, const spool::PathRules& rules);

private:
    symbols::DebugInfo debug_info_;
    Origins origins_;
};

}  // namespace lockstep::store
