#pragma once

#include <cstdint>
#include <vector>

#include "model/site.hpp"

// Python's stacks, read from the interpreter's memory without the GIL. Frames come innermost first, with their file,
// line and qualified name, and as `inner` until the fold sorts them. There are none where the version is not known.
namespace lockstep::capture {

// Whether a native frame is the interpreter's.
[[nodiscard]] bool is_interpreter_code(const void* address);
[[nodiscard]] bool can_read_python_frames();

// Of any thread of this process, by the kernel's id. Every read is checked, so the thread may run on or end meanwhile;
// then some frames may be missing.
[[nodiscard]] std::vector<Site> python_frames_of(long thread_id);

// Of the calling thread, whose frames cannot change while it is here.
[[nodiscard]] std::vector<Site> own_python_frames();
// Tells those stacks apart, at a few nanoseconds a frame. 0 for no frames.
[[nodiscard]] uint64_t own_python_key();
// The same for the PyThreadState of a thread that cannot run, because the caller holds the GIL.
[[nodiscard]] uint64_t python_key_of(const void* thread_state);

}  // namespace lockstep::capture
