#include "analysis/matching/judge.hpp"

#include "rules/compare.hpp"

namespace lockstep {

Seat seat_of(const Comm& comm, uint32_t member) {
    return {static_cast<int32_t>(member), comm.size(), comm.first_group_size, comm.members[member].neighbors.get(),
            !comm.cartesian_dims.empty()};
}

const Verdict& Judge::verdict(std::span<const CallRef> column) {
    constexpr size_t most_remembered = 1 << 16;
    uint64_t key = 0;
    for (const CallRef call : column) key = extend_key(key, call ? trace_.context(call).fingerprint : no_id);
    if (verdicts_.size() > most_remembered) verdicts_.clear();
    const auto [entry, added] = verdicts_.try_emplace(key);
    if (!added) return entry->second;

    participants_.clear();
    for (size_t member = 0; member < column.size(); ++member) {
        participants_.push_back({column[member] ? &trace_.fingerprint(column[member]) : nullptr,
                                 comm_.members[member].neighbors.get(), comm_.members[member].world_rank});
    }
    std::vector<Fault> faults = compare_calls({participants_, comm_.first_group_size, !comm_.cartesian_dims.empty()});
    if (!faults.empty()) entry->second = std::make_shared<const std::vector<Fault>>(std::move(faults));
    return entry->second;
}

bool Judge::found_clean(uint64_t key) const {
    const auto entry = verdicts_.find(key);
    return entry != verdicts_.end() && !entry->second;
}

}  // namespace lockstep
