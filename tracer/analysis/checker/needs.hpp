#pragma once

#include <set>
#include <span>
#include <vector>

#include "analysis/checks/casebook.hpp"

namespace lockstep {

// The calls that the checker must keep, because a finding shows them or a check will read them again.
class Needs {
public:
    // `counted` are the occurrences under which the tallies' counts are kept.
    Needs(const Evidence& evidence, std::span<const Case> cases, std::span<const Tally> tallies,
          std::span<const Occurrence> counted);

    void keep(CallRef call) { pin(call); }

    // Whether a communicator is needed even after it has been freed.
    [[nodiscard]] bool any_of(CommId comm) const { return !pinned_[comm].empty() || named_[comm]; }
    [[nodiscard]] NumberSet columns_of(CommId comm, const NumberSet& judged) const;
    // For a call that has no column.
    [[nodiscard]] bool includes(CallRef call) const { return loose_calls_.contains(call); }

private:
    using Runs = std::vector<NumberSet::Run>;

    void pin(CallRef call, uint32_t columns = 1, bool with_surroundings = false);
    void pin_landmarks(ProcessId process);
    void add_lane_ends(CommId comm, Runs& runs) const;
    void add_examples(CommId comm, Runs& runs) const;

    const Evidence& evidence_;
    std::vector<Runs> pinned_;  // these go by CommId
    std::vector<Runs> spans_;   // columns that mean something only together
    std::vector<bool> named_;
    std::set<CallRef> loose_calls_;
};

}  // namespace lockstep
