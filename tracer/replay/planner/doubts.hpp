#pragma once

#include <string_view>

#include "analysis/analysis.hpp"
#include "rules/meeting.hpp"

// Whether a trace shows what the program meant to do. Each function gives the reason why not, or else empty text.
namespace lockstep::replay {

inline constexpr std::string_view doubt_of_a_tie = "the ranks disagree, and nothing shows which of them are right";
inline constexpr std::string_view doubt_of_messages =
    "the trace does not show what these sends and receives were meant to be";
inline constexpr std::string_view doubt_of_absence = "the trace does not show which ranks were meant to make the call";

// Goes by the arguments of one collective alone.
[[nodiscard]] std::string_view doubt_about(const Meeting& meeting);
// Takes the finding on its own, even if it follows from another.
[[nodiscard]] std::string_view doubt_about(const Trace& trace, const Analysis& analysis, const Finding& finding);

// Whether the finding is about a call with valid arguments, which the library may have got wrong.
[[nodiscard]] bool may_be_the_librarys(const Trace& trace, const Analysis& analysis, const Finding& finding);
// Whether this is an Allreduce of arrays that have their first axis alone apart. No rank need give way then.
[[nodiscard]] bool differs_only_in_rows(const Meeting& meeting);

}  // namespace lockstep::replay
