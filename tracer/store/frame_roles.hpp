#pragma once

#include <string>
#include <vector>

#include "spool/call_site.hpp"
#include "store/origins.hpp"
#include "store/rows.hpp"

namespace lockstep::store {

struct ResolvedFrame {
    Site site;
    std::string module;      // the file that holds a native frame's code
    std::string short_name;  // of its function, as an entry has it
    bool native = false;
};

// Finds the user's frames and the libraries' entries in a stack, which comes innermost first.
[[nodiscard]] ResolvedCallSite sort_frames(std::vector<ResolvedFrame> frames, const spool::PathRules& rules,
                                           Origins& origins);

}  // namespace lockstep::store
