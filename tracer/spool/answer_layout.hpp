#pragma once

#include "model/answer.hpp"
#include "spool/codec.hpp"

namespace lockstep::spool {
LOCKSTEP_LAYOUT(Answer, x.kind, x.strand, x.position, x.skipped, x.numbers);
}  // namespace lockstep::spool
