#pragma once

#include <cstdint>

namespace lockstep::capture {

// Where one version of CPython keeps what a stack is made of: offsets in bytes, or -1 for what it lacks.
struct PythonLayout {
    enum class Lines : uint8_t { steps, ranges, locations };  // the line tables of 3.9, of 3.10, and since 3.11

    int minor_version = 0;
    // In a thread's state.
    int thread_id = 0;
    int top_frame = 0;
    int top_frame_within = -1;  // `top_frame` leads to a struct that has the frame here
    // In a frame.
    int caller = 0;
    int code = 0;
    int instruction = 0;
    int owner = -1;
    // In a code object.
    int code_bytes = 0;
    int file = 0;
    int name = 0;
    int first_line = 0;
    int line_table = 0;
    int first_traceable = -1;
    Lines lines = Lines::locations;
    // Where a string's letters begin.
    int ascii_letters = 0;
    int other_letters = 0;
};

// The CPython that is loaded into this process.
struct PythonInterpreter {
    uintptr_t start = 0;  // of its program or library in memory
    uintptr_t end = 0;
    const PythonLayout* layout = nullptr;  // null for a version or a build that is not known
    uintptr_t code_type = 0;
    // These only return a field. They need no GIL, and work after the interpreter has ended.
    const char* (*own_thread)() = nullptr;
    const char* (*first_interpreter)() = nullptr;
    const char* (*first_thread)(const char* interpreter) = nullptr;
    int (*is_finalizing)() = nullptr;

    [[nodiscard]] bool contains(const void* address) const {
        return reinterpret_cast<uintptr_t>(address) - start < end - start;
    }
};

// Null while there is none. It needs no memory.
[[nodiscard]] const PythonInterpreter* python_interpreter();

}  // namespace lockstep::capture
