#pragma once

#include <cstdint>
#include <functional>
#include <vector>

// Numbers threads in the order of their creation, so that the same thread has the same number on every rank, whichever
// happens to call first. The main thread is 0.
namespace lockstep::capture {

[[nodiscard]] uint32_t number_this_thread();
// The threads that `start` creates take no number, unless they make a call themselves.
void start_unnumbered_threads(const std::function<void()>& start);

struct ProgramThread {
    long id = 0;
    uint32_t number = 0;  // no_id until it has one
};
// The living threads, but for those from start_unnumbered_threads. This numbers none.
[[nodiscard]] std::vector<ProgramThread> program_threads();

}  // namespace lockstep::capture
