#pragma once

#include <span>
#include <string>
#include <vector>

#include "model/trace.hpp"

namespace lockstep {

// A stack, cut to what matters. It points into the sites that it was made from.
struct Path {
    std::vector<const Site*> entries;  // the libraries' functions below the site, outermost first
    const Site* site = nullptr;        // the user's line; null if nothing is known
    std::vector<const Site*> callers;  // the user's frames above it, innermost first

    // "Trainer.evaluate > gather_for_metrics"; empty for a direct call.
    [[nodiscard]] std::string entries_text() const;
    // "VecNorm, called from norm.c:7 in residual, from solver.c:36"
    [[nodiscard]] std::string text() const;
    // "VecNorm, called from norm.c:7, from solver.c:36"
    [[nodiscard]] std::string brief() const;
};

// `stack` comes innermost first, and may be empty. Without a site, the innermost of the user's frames stands for it.
[[nodiscard]] Path path_of(const Site* site, std::span<const Site* const> stack);
[[nodiscard]] Path path_of(const Trace& trace, SiteId site, StackId stack);
[[nodiscard]] Path path_of(const Trace& trace, CallRef call);

}  // namespace lockstep
