#pragma once

#include <cstdint>
#include <map>
#include <utility>

#include "replay/planner/communicators.hpp"

namespace lockstep::replay {

// The place of each path in Plan::sites.
using SiteNames = std::map<std::pair<SiteId, StackId>, uint32_t>;

struct MessageSource {
    const Trace& trace;
    const Analysis& analysis;
    const Scope& scope;
    const Request& request;
    const SiteNames& sites;
};

// Adds the messages of the scope's findings, and those with both ends among the calls that the plan has. A note tells
// of the others there.
void add_messages(const MessageSource& source, Communicators& comms, Draft& draft);

}  // namespace lockstep::replay
