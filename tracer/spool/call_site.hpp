#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "model/trace.hpp"
#include "spool/slot.hpp"

namespace lockstep::spool {

// One frame of a call stack: a place in interpreted code, or a return address that the fold resolves. Frames are
// `inner` until the fold has sorted them. Where none is, the first one is the site, as older tracers chose it.
struct Frame {
    Site site;            // for a return address, only the module's path and the address within it
    bool native = false;  // whether it is a return address
    std::string build_id;
};

// How the fold turns a process's stacks into paths.
struct PathRules {
    bool cut = false;              // a call's stack loses its inner frames
    std::vector<std::string> own;  // absolute paths of files and folders that count as the user's, from --own
};

// Where a call came from. Making one is slow, so keep it. It needs no Writer, and any thread may use it.
struct CallSite {
    std::vector<Frame> frames;  // innermost first; more than one make a stack
    uint64_t identity = 0;
    mutable std::atomic<Position> defined_until = 0;  // the Writer's
};
using CallSitePtr = std::shared_ptr<const CallSite>;

[[nodiscard]] std::vector<Frame> frames_at(std::span<const void* const> return_addresses);

// All take the innermost frame first, and give null for no frames.
[[nodiscard]] CallSitePtr make_call_site(std::vector<Frame> frames);
[[nodiscard]] CallSitePtr make_call_site(std::span<const void* const> return_addresses);
[[nodiscard]] CallSitePtr make_call_site(std::span<const Site> frames);

}  // namespace lockstep::spool
