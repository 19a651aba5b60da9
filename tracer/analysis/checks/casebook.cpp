#include "analysis/checks/casebook.hpp"

#include <algorithm>

#include "model/hash.hpp"

namespace lockstep {

Case* Casebook::open(Kind kind, Severity severity, CallRef call, std::span<const int32_t> suspect_ranks,
                     int64_t times) {
    const Likeness& likeness = evidence_.likenesses.of(call);
    const uint64_t fault = hash_of(kind, severity, evidence_.process(call).world, likeness.place, likeness.operation);
    uint64_t by_suspects = hash_of(fault, 1);
    for (const int32_t rank : suspect_ranks) by_suspects = hash_of(by_suspects, rank);
    const uint64_t keys[] = {hash_of(fault, 0, evidence_.trace.context(call).comm), by_suspects};
    for (const uint64_t key : keys) {
        const auto same = case_of_key_.find(key);
        if (same == case_of_key_.end()) continue;
        Case& earlier = cases_[same->second];
        const CallRef theirs = earlier.finding.call;
        if (theirs.process == call.process ? theirs.index > call.index : earlier.time_ns > evidence_.entered_ns(call))
            continue;
        earlier.finding.repeats += times;
        return nullptr;
    }
    for (const uint64_t key : keys) case_of_key_[key] = cases_.size();
    Case& found = cases_.emplace_back(case_of_call(evidence_, kind, severity, call));
    found.finding.repeats = times - 1;
    return &found;
}

bool Casebook::has_broken_order() const {
    return std::ranges::any_of(cases_, [](const Case& found) { return breaks_order(found.finding.kind); });
}

bool Casebook::has_errors() const {
    return std::ranges::any_of(cases_, [](const Case& found) { return found.finding.severity == Severity::error; });
}

}  // namespace lockstep
