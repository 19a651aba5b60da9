#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "model/hash.hpp"
#include "model/trace.hpp"
#include "rules/meeting.hpp"

namespace lockstep {

// Null for calls with no fault.
using Verdict = std::shared_ptr<const std::vector<Fault>>;

[[nodiscard]] inline bool has_error(const Verdict& verdict) {
    return verdict && verdict->front().severity == Severity::error;
}

[[nodiscard]] Seat seat_of(const Comm& comm, uint32_t member);

// Applies the rules to one communicator's columns. A loop's columns repeat, so it remembers its verdicts.
class Judge {
public:
    Judge(const Trace& trace, const Comm& comm) : trace_{trace}, comm_{comm} {}

    [[nodiscard]] const Verdict& verdict(std::span<const CallRef> column);

    // A column's key starts at 0 and takes in each member's fingerprint in turn, or no_id for a hole.
    [[nodiscard]] static uint64_t extend_key(uint64_t key, FingerprintId next) { return scramble(key + 1 + next); }
    // Whether a column with this key has been judged, and had no fault.
    [[nodiscard]] bool found_clean(uint64_t key) const;

private:
    const Trace& trace_;
    const Comm& comm_;
    std::unordered_map<uint64_t, Verdict> verdicts_;
    std::vector<Participant> participants_;
};

}  // namespace lockstep
