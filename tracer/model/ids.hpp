#pragma once

#include <compare>
#include <cstdint>
#include <limits>

namespace lockstep {

// Indexes into a Trace's vectors.
using ProcessId = uint32_t;
using CommId = uint32_t;
using FingerprintId = uint32_t;
using SiteId = uint32_t;
using StackId = uint32_t;
using LabelId = uint32_t;
// Indexes into one Process's vectors.
using ContextId = uint32_t;
using CallIndex = uint32_t;
// Counts a process's calls from its start, whichever of them are in memory or still in the file.
using CallNumber = int64_t;
// The same for one series of a process's messages, and which series of which process that is.
using MessageNumber = int64_t;
using LogId = uint32_t;

inline constexpr uint32_t no_id = std::numeric_limits<uint32_t>::max();
inline constexpr int32_t unknown_rank = -1;
inline constexpr int64_t no_seq = -1;

struct CallRef {
    ProcessId process = no_id;
    CallIndex index = no_id;

    explicit operator bool() const { return index != no_id; }
    auto operator<=>(const CallRef&) const = default;
};

}  // namespace lockstep
