#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "replay/planner/selection.hpp"

namespace lockstep::replay {

// The findings that a fix of the selected calls would rest on. Ranks are world ranks.
class Grounds {
public:
    // Throws unless each of them determines its fix.
    Grounds(const Trace& trace, const Analysis& analysis, const Scope& scope, const Request& request);

    // Whether one of this kind has all these ranks as suspects.
    [[nodiscard]] bool blame(Kind kind, std::span<const int32_t> ranks) const;
    // The warnings about the selected calls that no fix mends.
    [[nodiscard]] const std::vector<const Finding*>& remaining() const { return remaining_; }
    // The refusal that applies if the recorded calls turn out to work; empty for a job that gives no cause for one.
    [[nodiscard]] std::string unless_the_library_fails(bool has_other_fixes) const;

    [[nodiscard]] std::string refusal(std::string_view doubt, int32_t rank) const;

private:
    [[nodiscard]] std::string refusal(std::string_view doubt, const Finding& finding) const;
    void add(const Finding& finding);
    void check_who_reaches(const ColumnRange& range) const;

    const Trace& trace_;
    const Analysis& analysis_;
    const Request& request_;
    int32_t world_;
    std::vector<const Finding*> causes_;
    std::vector<const Finding*> remaining_;
};

// "The fix lies in the program; find it with: lockstep debug ..."
[[nodiscard]] std::string pointer_to_program(const Trace& trace, Finding finding, const Request& request);

}  // namespace lockstep::replay
