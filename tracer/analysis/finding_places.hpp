#pragma once

#include <map>
#include <utility>
#include <vector>

#include "analysis/checker/checker.hpp"
#include "model/path.hpp"

namespace lockstep {

// Where some of a finding's ranks were in the user's code.
struct FindingPlace {
    const RankGroup* group = nullptr;  // null for the finding's own lines
    bool at_fault = false;
    Path path;
};

// It and its results point into the verdict.
class FindingPlaces {
public:
    explicit FindingPlaces(const Excerpt& verdict);

    // The suspects' first. Each has a site, and of many groups only the first few count.
    [[nodiscard]] std::vector<FindingPlace> of(const Finding& finding) const;

private:
    [[nodiscard]] ProcessId first_process(const Finding& finding, const std::vector<int32_t>& ranks) const;
    // A straggler's site is the end of the code in which it lost its time.
    [[nodiscard]] Path start_of_delay(const Finding& finding) const;
    [[nodiscard]] Path path_of_group(const Finding& finding, const RankGroup& group) const;

    const Excerpt& verdict_;
    std::map<std::pair<int32_t, int32_t>, ProcessId> processes_;  // by world and rank
};

// Whether the group's ranks are among those that the finding blames.
[[nodiscard]] bool is_suspect(const Finding& finding, const RankGroup& group);

}  // namespace lockstep
