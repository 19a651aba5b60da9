#pragma once

// Sees how the process ends: by exit, by _exit or by a signal.
namespace lockstep::capture {

// Call it after the communication library has set its own signal handlers, which then still run.
void watch_for_ending();

}  // namespace lockstep::capture
