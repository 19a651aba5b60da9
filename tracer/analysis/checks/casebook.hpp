#pragma once

#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "analysis/checks/case.hpp"

namespace lockstep {

// Collects cases, counting the same fault from the same place only once.
class Casebook {
public:
    explicit Casebook(const Evidence& evidence) : evidence_{evidence} {}

    // A new case about a call, for the caller to fill in before it opens the next. Null if an earlier case has this
    // kind and place, and this communicator or these suspects; that case then counts `times` more repeats.
    [[nodiscard]] Case* open(Kind kind, Severity severity, CallRef call, std::span<const int32_t> suspect_ranks,
                             int64_t times = 1);
    void add(Case found) { cases_.push_back(std::move(found)); }

    [[nodiscard]] bool has_errors() const;
    [[nodiscard]] bool has_broken_order() const;
    [[nodiscard]] std::vector<Case> take() { return std::move(cases_); }

private:
    const Evidence& evidence_;
    std::vector<Case> cases_;
    std::unordered_map<uint64_t, size_t> case_of_key_;
};

}  // namespace lockstep
