#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "model/ids.hpp"
#include "model/number_set.hpp"

namespace lockstep {

// Whether a process has posted messages that are not in the trace yet. Files hold these numbers.
enum class Freshness : uint8_t {
    current,  // none, when it was last seen
    behind,   // the next fold brings more
    stale,    // it may have, but no fold may ever bring them
};
constexpr Freshness last_of(Freshness) { return Freshness::stale; }

struct StoredLog {
    bool keeps_all = true;  // or else only a tail
    Freshness freshness = Freshness::current;
    NumberSet numbers;
};

// Some consecutive messages, which are best read together.
struct StoredBatch {
    MessageNumber end = 0;
    int64_t start_ns = 0;  // these two are of the first, roughly
    CallNumber next_call = 0;
};

// A run's messages, as they are at one moment.
struct MessageSupply {
    std::vector<StoredLog> logs;  // by LogId; empty if there are none
    std::function<StoredBatch(LogId log, MessageNumber number)> batch_at;
};

}  // namespace lockstep
