#pragma once

#include <cstdint>
#include <string_view>

namespace lockstep::repair {

// A call that needs several is reported under the first.
enum class Name : uint8_t {
    derived_type,
    large_count,
    aliased,
    device,
    unsigned_min_max,
    in_place_reduce,
    non_member,
    pad
};

// What --repair=LIST and LOCKSTEP_REPAIR may name, in the order of Name. "1" is the repairs that do not guess.
inline constexpr std::string_view names[] = {"derived-type",     "large-count",     "aliased",    "device",
                                             "unsigned-min-max", "in-place-reduce", "non-member", "pad"};

}  // namespace lockstep::repair
