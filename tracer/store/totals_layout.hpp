#pragma once

#include <map>

#include "analysis/statistics.hpp"
#include "store/number_set_layout.hpp"

namespace lockstep::spool {

template <typename MapKey, typename Value>
struct Layout<std::map<MapKey, Value>> {
    using Entries = std::vector<std::pair<MapKey, Value>>;

    static void fields(Encoder& encoder, const std::map<MapKey, Value>& map) {
        encoder(Entries{map.begin(), map.end()});
    }
    static void fields(Decoder& decoder, std::map<MapKey, Value>& map) {
        Entries entries;
        decoder(entries);
        map = {std::make_move_iterator(entries.begin()), std::make_move_iterator(entries.end())};
    }
};

LOCKSTEP_LAYOUT(TimeRow, x.name, x.calls, x.bytes, x.total_ns, x.waiting_ns, x.longest_ns);
LOCKSTEP_LAYOUT(RankTime, x.total_ns, x.waiting_ns, x.last_arrivals, x.caused_ns);
LOCKSTEP_LAYOUT(Totals, x.by_op, x.by_comm, x.by_site, x.ranks);

}  // namespace lockstep::spool
