#pragma once

#include "analysis/checker/skimmer.hpp"
#include "store/database.hpp"

namespace lockstep::store {

// Reads portions from a trace or a scratch trace. Use it inside a transaction. It throws Damage.
class StoredPortions final : public PortionReader {
public:
    explicit StoredPortions(Database& database) : database_{database} {}

    [[nodiscard]] Digests digest(std::span<const Portion> portions) override;
    [[nodiscard]] TimeSums time(std::span<const Portion> portions, const Timetable& timetable,
                                const std::function<void()>& meanwhile) override;

private:
    Database& database_;
};

}  // namespace lockstep::store
