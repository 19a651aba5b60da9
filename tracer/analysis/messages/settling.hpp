#pragma once

#include <vector>

#include "analysis/messages/pairing.hpp"

namespace lockstep {

// Ends a round: counts the faults of the messages that it can judge, and forgets those. `ends` are the round's share.
// With `to_the_end`, no later messages will come. Returns the judged ones.
std::vector<MessageRef> settle_messages(const Trace& excerpt, const MessagePairs& pairs, const MessageSupply& supply,
                                        const std::vector<MessageNumber>& ends, MessageProgress& progress,
                                        bool to_the_end = false);

}  // namespace lockstep
