#pragma once

#include <vector>

#include "analysis/checks/evidence.hpp"
#include "analysis/messages/pairing.hpp"

namespace lockstep {

// The sends and receives that a process is blocked on, as far as they are in memory.
[[nodiscard]] std::vector<MessageRef> awaited_messages(const Trace& trace, ProcessId process);

// Whether the message's peer has certainly posted nothing that it could meet.
[[nodiscard]] bool has_no_partner(const Evidence& evidence, MessageRef ref);

}  // namespace lockstep
