#include "model/path.hpp"

#include <algorithm>

namespace lockstep {
namespace {

constexpr size_t most_callers_shown = 4;

std::string told(const Path& path, const std::string& site) {
    std::string text = path.entries.empty() ? site : path.entries_text() + ", called from " + site;
    for (size_t depth = 0; depth < std::min(path.callers.size(), most_callers_shown); ++depth)
        text += (depth == 0 ? ", from " : ", ") + path.callers[depth]->location();
    return text;
}

}  // namespace

std::string Path::entries_text() const {
    std::string text;
    for (const Site* const entry : entries) text += (text.empty() ? "" : " > ") + entry->function;
    return text;
}

std::string Path::text() const { return site ? told(*this, site->description()) : ""; }

std::string Path::brief() const { return site ? told(*this, site->location()) : ""; }

Path path_of(const Site* site, std::span<const Site* const> stack) {
    const auto is_site = [&](const Site* frame) {
        return frame->role == FrameRole::own && (!site || frame->location() == site->location());
    };
    auto frame = std::ranges::find_if(stack, is_site);
    Path path{.site = site ? site : frame != stack.end() ? *frame : nullptr};
    for (auto below = frame; below != stack.begin();) {
        if ((*--below)->role == FrameRole::entry) path.entries.push_back(*below);
    }
    frame = frame == stack.end() ? stack.begin() : frame + 1;
    // The C library's frames above main are the user's in traces that do not tell them apart.
    for (const Site* last = path.site; last && last->function != "main" && frame != stack.end(); ++frame) {
        if ((*frame)->role == FrameRole::own) path.callers.push_back(last = *frame);
    }
    return path;
}

Path path_of(const Trace& trace, SiteId site, StackId stack) {
    std::vector<const Site*> frames;
    if (stack != no_id) {
        for (const SiteId frame : trace.stacks[stack]) frames.push_back(&trace.sites[frame]);
    }
    return path_of(site == no_id ? nullptr : &trace.sites[site], frames);
}

Path path_of(const Trace& trace, CallRef call) {
    const CallContext& context = trace.context(call);
    return path_of(trace, context.site, context.stack);
}

}  // namespace lockstep
