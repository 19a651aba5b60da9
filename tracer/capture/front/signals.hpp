#pragma once

namespace lockstep::capture {

// From now on, records the signal that ends this process. The program goes on seeing only its own signal actions.
void watch_signals();
// Whether a signal means a fault of the process itself.
[[nodiscard]] bool is_crash(int signal);

}  // namespace lockstep::capture
