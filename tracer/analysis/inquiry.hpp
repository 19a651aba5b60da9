#pragma once

#include <vector>

#include "analysis/checks/casebook.hpp"

namespace lockstep {

// One look at a trace or an excerpt: lines its calls up, and runs checks on them.
class Inquiry {
public:
    // The trace must hold the state's kept calls, and any unread ones after them.
    Inquiry(const Trace& trace, const CheckerState& state);
    Inquiry(const Inquiry&) = delete;
    Inquiry& operator=(const Inquiry&) = delete;

    [[nodiscard]] const Evidence& evidence() const { return evidence_; }
    // Finds what is wrong with the calls, taking no process to be stuck where it was last seen.
    [[nodiscard]] Casebook check_calls();
    // Everything but the findings.
    [[nodiscard]] Analysis standings() &&;
    [[nodiscard]] Analysis verdict() &&;

private:
    [[nodiscard]] Alignment line_up(CommId comm);
    void see_who_waits();

    Likenesses likenesses_;
    std::vector<Matching> matchings_;
    Analysis analysis_;
    Evidence evidence_;
};

}  // namespace lockstep
