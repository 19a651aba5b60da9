#pragma once

#include <cstdint>

#include "analysis/checks/casebook.hpp"

namespace lockstep {

// A column that some members have a call in, and others provably have not.
struct Split {
    CommId comm = no_id;
    uint32_t column = 0;
    uint32_t length = 1;
    Members having;
    Members lacking;
    CallRef call;                // the first of those having it
    uint32_t parted_at = no_id;  // as in Edit
};

// Leaves it to the caller to say who lacks the call.
[[nodiscard]] Split split_at(const Evidence& evidence, CommId comm, uint32_t column);
// Whether the call is an extra one or a skipped one.
[[nodiscard]] Blame blame_for(const Evidence& evidence, const Split& split);

// Opens a missing_rank or an extra_call, whose particulars are an Absence. Null if the case only repeats an earlier
// one, or if the call at hand may be innocent, so that there is no more to say.
Case* open_split(const Evidence& evidence, Casebook& book, const Split& split, Blame blame,
                 Severity severity = Severity::error);

}  // namespace lockstep
