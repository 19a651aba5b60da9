#pragma once

// Sees how the process ends: by exit, by _exit or by a signal.
namespace lockstep::capture {

// Call it after the communication library has set its own signal handlers, which then still run.
void watch_for_ending();
// False before that, and in a child, which may share this memory after vfork. Safe in a signal handler.
[[nodiscard]] bool is_watched_process();

}  // namespace lockstep::capture
