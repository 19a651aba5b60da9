#pragma once

#include <optional>
#include <string>

#include "debug/record.hpp"
#include "feed/protocol.hpp"

namespace lockstep::debug {

// A call or a message, as the rerun makes it or as the record has it.
struct Attempt {
    Fingerprint arguments;
    std::optional<uint64_t> comm;  // its identity
    int64_t seq = no_seq;
    Nesting nesting = Nesting::single;
    std::optional<feed::Address> message;
};

[[nodiscard]] Attempt recorded_attempt(const Record& record, Step step);
// Whether the recorded result is the right one for `now` too, provided that the input is the same.
[[nodiscard]] bool is_same(const Attempt& now, const Attempt& recorded);

// A table of what the program does now, from `place`, of what is recorded if anything is, and of what the other ranks
// did there. A sentence follows if that tells whether the ranks agree now.
[[nodiscard]] std::string comparison_text(const Record& record, const Attempt& now, const std::string& place,
                                          std::optional<Step> recorded);
// How this input differs from the step's recorded one, in a sentence. `data` is empty if it is not known.
[[nodiscard]] std::string other_input_text(const Record& record, Step step, std::string_view data);

}  // namespace lockstep::debug
