#pragma once

#include <functional>
#include <vector>

#include "analysis/checker/skimmer.hpp"
#include "workers/link.hpp"
#include "workers/work.hpp"

namespace lockstep::workers {

// The writer's way to read calls: each portion is read by the worker that holds it, and only the sums travel.
class SharedPortions final : public PortionReader {
public:
    using Holder = std::function<int(const Portion&)>;
    SharedPortions(Crew& crew, PortionReader& own, Holder holder, Report& report)
        : crew_{crew}, own_{own}, holder_{std::move(holder)}, report_{report} {}

    [[nodiscard]] Digests digest(std::span<const Portion> portions) override;
    [[nodiscard]] TimeSums time(std::span<const Portion> portions, const Timetable& timetable,
                                const std::function<void()>& meanwhile) override;

private:
    [[nodiscard]] Link link(int worker) const { return {crew_, worker, &report_.traffic.digests}; }
    // By worker.
    [[nodiscard]] std::vector<std::vector<Portion>> split(std::span<const Portion> portions) const;

    Crew& crew_;
    PortionReader& own_;
    Holder holder_;
    Report& report_;

    // Of the last digests.
    std::vector<int> holders_;         // by ProcessId
    std::vector<Timetable> subjects_;  // by worker: the communicators and clocks that it has, without values
};

}  // namespace lockstep::workers
