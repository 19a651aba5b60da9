#pragma once

#include <cstdint>
#include <functional>

// Numbers threads in the order of their creation, so that the same thread has the same number on every rank, whichever
// happens to call first. The main thread is 0.
namespace lockstep::capture {

[[nodiscard]] uint32_t number_this_thread();
// The threads that `start` creates take no number, unless they make a call themselves.
void start_unnumbered_threads(const std::function<void()>& start);

}  // namespace lockstep::capture
