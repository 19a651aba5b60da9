#include "store/portion_reader.hpp"

#include "store/excerpt.hpp"

namespace lockstep::store {

Digests StoredPortions::digest(std::span<const Portion> portions) {
    Digests digests;
    load_portions(database_, portions, threshold::round_bytes, [&](const OwnCalls& own) { digests.add(own); });
    return digests;
}

TimeSums StoredPortions::time(std::span<const Portion> portions, const Timetable& timetable,
                              const std::function<void()>& meanwhile) {
    TimeSums sums;
    load_portions(database_, portions, any_bytes, [&](const OwnCalls& own) { sums.add(own, timetable); });
    meanwhile();
    return sums;
}

}  // namespace lockstep::store
