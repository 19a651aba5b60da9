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
// The same for the threads that a library starts between these two.
void begin_library_threads();
void end_library_threads();
// Whether the library that is starting has made this thread. If so, the thread gives its number back.
[[nodiscard]] bool claim_thread_for_library();

struct ListedThread {
    long id = 0;
    uint32_t number = 0;   // no_id for one from start_unnumbered_threads
    bool is_fixed = true;  // otherwise the number is the one that it would get now
};
// The living threads, oldest first. This numbers none.
[[nodiscard]] std::vector<ListedThread> list_threads();
// This thread's number in that list. Safe in a signal handler that runs in ScratchMemory.
[[nodiscard]] uint32_t peek_at_thread_number();
// Whether this thread is from start_unnumbered_threads. Safe in a signal handler.
[[nodiscard]] bool is_unnumbered_thread() noexcept;

}  // namespace lockstep::capture
