#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "capture/front/recorder.hpp"
#include "interface/selector.hpp"
#include "spool/call_site.hpp"
#include "spool/location.hpp"

namespace lockstep::capture {

// Which calls keep their data under --payload full: those that any item names, or all if there is none. Ranks are
// chosen apart from that.
struct Selector : SelectorItems {
    [[nodiscard]] bool names_place(const spool::CallSite& call_site) const;
    [[nodiscard]] bool selects(bool at_named_place, std::string_view label, int64_t seq) const;
    [[nodiscard]] bool selects_all_calls() const { return sites.empty() && labels.empty() && seq_ranges.empty(); }
    [[nodiscard]] bool selects_rank(int32_t rank) const;
};

struct Configuration {
    Settings settings;
    Selector selector;
    uint64_t max_bytes = spool::default_max_bytes;
    spool::PathRules paths;
    std::vector<std::string> complaints;  // about values that were ignored
};

[[nodiscard]] Configuration read_configuration();

}  // namespace lockstep::capture
