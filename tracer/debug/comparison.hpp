#pragma once

#include <optional>
#include <string>

#include "debug/record.hpp"

namespace lockstep::debug {

// A table of what the program does now, from `place`, of what is recorded if anything is, and of what the other ranks
// did there. A sentence follows if that tells whether the ranks agree now.
[[nodiscard]] std::string comparison_text(const Record& record, const Attempt& now, const std::string& place,
                                          std::optional<Step> recorded);
// How this input differs from the step's recorded one, in a sentence. `data` is empty if it is not known.
[[nodiscard]] std::string other_input_text(const Record& record, Step step, std::string_view data);

}  // namespace lockstep::debug
