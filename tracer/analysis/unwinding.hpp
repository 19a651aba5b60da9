#pragma once

#include <string_view>

#include "model/messages.hpp"
#include "model/snapshot.hpp"
#include "model/trace.hpp"

// How a process's end began. What it does from there on is clean-up, and says nothing about the program's order.
namespace lockstep {

// The crash, exception or fatal error that ended the process or may be ending it; null if there is none.
[[nodiscard]] const Failure* failure_of(const Process& process);

// Whether a library's message is about a timeout.
[[nodiscard]] bool tells_of_timeout(std::string_view text);

// The call in which the library gave up waiting, unless the process got over that. It counts as still blocking.
[[nodiscard]] CallRef abandoned_call(const Trace& trace, ProcessId process);

// The same for a send or a receive. At most one of the two is true.
[[nodiscard]] MessageRef abandoned_message(const Trace& trace, ProcessId process);

// The first call after any of those, which may be the one past its last. no_id if there was none.
[[nodiscard]] CallIndex first_unwinding_call(const Trace& trace, ProcessId process);

}  // namespace lockstep
