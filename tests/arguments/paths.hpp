#pragma once

#include <string>
#include <vector>

#include "analysis/scene.hpp"

namespace lockstep::test {

// Gives every call from a line this stack, innermost first. The first of the user's frames becomes its site.
inline void give_path(Trace& trace, int32_t line, const std::vector<Site>& frames) {
    const auto stack = static_cast<StackId>(trace.stacks.size());
    trace.stacks.emplace_back();
    SiteId site = no_id;
    for (const Site& frame : frames) {
        if (site == no_id && frame.role == FrameRole::own) site = static_cast<SiteId>(trace.sites.size());
        trace.stacks.back().push_back(static_cast<SiteId>(trace.sites.size()));
        trace.sites.push_back(frame);
    }
    for (Process& process : trace.processes) {
        for (CallContext& context : process.contexts) {
            if (trace.sites[context.site] != Site{"a.c", line}) continue;
            context.site = site != no_id ? site : trace.stacks.back().front();
            context.stack = stack;
        }
    }
}

inline Site entry(const std::string& function, const std::string& module) {
    return {.function = function, .module = module, .role = FrameRole::entry};
}

// Rank 2 of three makes the odd call, and the others the usual one.
inline void odd_one_out(Scene& scene, const Fingerprint& usual, const Fingerprint& odd, int32_t line,
                        const How& how = {}) {
    for (int32_t rank = 0; rank < 3; ++rank) scene.call(rank, rank == 2 ? odd : usual, line, how);
}

}  // namespace lockstep::test
