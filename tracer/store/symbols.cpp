#include "store/symbols.hpp"

#include <algorithm>
#include <span>

#include "store/frame_roles.hpp"

namespace lockstep::store {
namespace {

using symbols::ResolvedFrame;

// For a stack that begins at its site. The first `candidates` frames are those of one return address.
ResolvedCallSite as_chosen(std::span<const ResolvedFrame> frames, size_t candidates, bool with_stack) {
    ResolvedCallSite call_site;
    // A wrapper inlined from a system header is not where the user would look.
    for (const ResolvedFrame& frame : frames.first(candidates)) {
        if (!call_site.site && !frame.site.file.starts_with("/usr/include/")) call_site.site = frame.site;
    }
    for (const ResolvedFrame& frame : frames) {
        if (!call_site.site) call_site.site = frame.site;
        if (with_stack) call_site.stack.push_back(frame.site);
    }
    return call_site;
}

}  // namespace

ResolvedCallSite Symbols::resolve(const std::vector<spool::Frame>& frames, const spool::PathRules& rules) {
    std::vector<ResolvedFrame> resolved;
    size_t of_first = 0;
    for (const spool::Frame& frame : frames) {
        std::ranges::move(debug_info_.resolve(frame), std::back_inserter(resolved));
        if (of_first == 0) of_first = resolved.size();
    }
    if (std::ranges::any_of(frames, [](const spool::Frame& frame) { return frame.site.role == FrameRole::inner; })) {
        return sort_frames(std::move(resolved), rules, origins_);
    }
    return as_chosen(resolved, of_first, frames.size() > 1);
}

}  // namespace lockstep::store
