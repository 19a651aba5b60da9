#pragma once

#include <functional>
#include <span>

#include "analysis/checker/checker.hpp"
#include "analysis/checker/skim_plan.hpp"

namespace lockstep {

// Reads a run's calls one process at a time, in this process or in others.
class PortionReader {
public:
    virtual ~PortionReader() = default;

    // A portion that takes too much memory may be cut short.
    [[nodiscard]] virtual Digests digest(std::span<const Portion> portions) = 0;
    // It calls `meanwhile` once, while any others are at work.
    [[nodiscard]] virtual TimeSums time(std::span<const Portion> portions, const Timetable& timetable,
                                        const std::function<void()>& meanwhile) = 0;
};

// Lets a checker pass over the columns whose digests agree, so that its rounds read only the others and those around
// them. The verdict and the statistics are those that rounds alone would give.
class Skimmer {
public:
    Skimmer(PortionReader& reader, FindComm find_comm) : reader_{reader}, find_comm_{std::move(find_comm)} {}

    // Ask before each round. Returns whether it found anything to pass over, and then it has taken the round too. It
    // may throw MisfitState.
    bool skim(Checker& checker, const CallSource& source, const std::function<void(const Page&)>& take_page);

private:
    PortionReader& reader_;
    FindComm find_comm_;
    int64_t rounds_to_wait_ = 0;
    int64_t last_wait_ = 0;
};

}  // namespace lockstep
