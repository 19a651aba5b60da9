#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "rules/meeting.hpp"

namespace lockstep {

// Asks the members for a value that they must share. The majority is the reference.
class Poll {
public:
    struct Party {
        uint64_t value = 0;
        std::vector<int32_t> members;
    };
    // What a party did, such as "passed root 2", given its value and its first member.
    using Describe = std::function<std::string(uint64_t value, int32_t member)>;

    // Members vote in ascending order, and may vote for several values.
    void vote(int32_t member, uint64_t value);

    [[nodiscard]] bool agreed() const { return parties_.size() <= 1; }
    [[nodiscard]] const std::vector<Party>& parties() const { return parties_; }
    // The largest party; null on a tie.
    [[nodiscard]] const Party* majority() const;
    // Those who voted against the majority; on a tie, everyone.
    [[nodiscard]] std::vector<int32_t> dissenters() const;
    // Nothing if they agreed.
    [[nodiscard]] std::optional<Fault> fault(const Meeting& meeting, Kind kind, Severity severity,
                                             const Describe& describe) const;

private:
    std::vector<Party> parties_;
    std::unordered_map<uint64_t, size_t> party_of_value_;  // indexes parties_; the first party is not listed
};

}  // namespace lockstep
