#pragma once

#include <string>

#include "model/finding.hpp"
#include "model/messages.hpp"

// A message as text. As with calls, pass it through printable() on its way to a terminal.
namespace lockstep {

[[nodiscard]] ShownMessage shown_message(const Trace& trace, MessageRef ref);
[[nodiscard]] bool names_message(const Finding& finding);
// Whether it is a send that waits for its receive.
[[nodiscard]] bool is_synchronous(const MessageContext& context);

// "to rank 3", "from any rank"
[[nodiscard]] std::string peer_text(const Trace& trace, MessageRef ref);
// "tag 7", "any tag"; empty where the library has no tags.
[[nodiscard]] std::string tag_text(const Trace& trace, MessageRef ref);
// "float64[2] to rank 3 with tag 7"
[[nodiscard]] std::string message_text(const Trace& trace, MessageRef ref);
// "Isend at halo.c:24, from halo.c:33"
[[nodiscard]] std::string function_and_site(const Trace& trace, MessageRef ref);

// "12 calls", or for a job that made none, "40 sends and receives".
[[nodiscard]] std::string extent_text(const Trace& trace, int64_t calls);

[[nodiscard]] std::string_view state_name(MessageState state);

}  // namespace lockstep
