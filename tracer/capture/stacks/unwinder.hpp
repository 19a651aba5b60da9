#pragma once

#include <span>
#include <vector>

#include "capture/stacks/machine.hpp"
#include "capture/stacks/module_map.hpp"
#include "spool/snapshot.hpp"

namespace lockstep::capture {

struct NativeFrame {
    uintptr_t address = 0;  // as in a RawStack
    const ModuleMap::Module* module = nullptr;
    // For the frame through which a signal handler returns, the stack pointer there. The next one was interrupted.
    uintptr_t signal_context = 0;
};

// Walks any thread's stack. It takes no lock and opens no file, and a broken stack only ends the walk.
class Unwinder {
public:
    struct Walk {
        std::vector<NativeFrame> frames;  // innermost first; they last as long as the Unwinder
        bool complete = false;            // it reached the thread's first function, or the limit of frames
    };
    [[nodiscard]] Walk walk(Registers registers);

    // These frames of a thread as the spool keeps them: without the tracer's, and with Python's in the place of the
    // interpreter's.
    [[nodiscard]] static spool::RawStack stack_of(std::span<const NativeFrame> frames, long thread_id);
    [[nodiscard]] static bool has_interpreter(std::span<const NativeFrame> frames);
    // Once, and not in a signal handler.
    static void find_python();

    [[nodiscard]] bool lies_in(const NativeFrame& frame, const void* address_in_module);
    [[nodiscard]] CheckedMemory& memory() { return memory_; }

private:
    CheckedMemory memory_;
    ModuleMap modules_{memory_};
};

}  // namespace lockstep::capture
