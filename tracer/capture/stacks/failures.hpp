#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "model/site.hpp"

namespace lockstep::spool {
class Writer;
}

// Keeps what ends the process, and where its threads are then. Except for the first, these functions are safe in a
// signal handler, do nothing in a process that is not recorded, and never wait for long.
namespace lockstep::capture {

class Sampler;

inline constexpr size_t longest_failure_text = 4096;

// Both must last for good.
void watch_for_failures(spool::Writer& writer, Sampler& sampler);

// From the tracer's handler of a signal that ends the process. It is `doubtful` if another handler is yet to run.
void keep_stacks_at_signal(int signal, bool doubtful) noexcept;
// The process has outlived a doubtful crash.
void forget_doubtful_crash() noexcept;
// The program's own handler is about to get a crash, and may end the process in any way.
void note_handled_crash() noexcept;
// From exit and MPI_Abort.
void keep_stacks_at_exit(bool failed) noexcept;

struct ScriptException {
    std::string_view type;
    std::string_view text;
    std::span<const Site> frames;  // innermost first
    bool unwinding = false;        // as in Failure
    bool was_unwinding = false;    // it is the one that was last noted as unwinding
};

// Called before each call that comes from Python through an extension, with or without the GIL.
using ExtensionListener = void (*)() noexcept;

}  // namespace lockstep::capture

// For the back ends and the Python extension.
#pragma GCC visibility push(default)
extern "C" {
// Before MPI's fatal error handler runs. The function's name may be empty.
void lockstep_note_mpi_error(std::string_view function, std::string_view text) noexcept;
// Null says that the program has got over the exception that was unwinding.
void lockstep_note_exception(const lockstep::capture::ScriptException* exception) noexcept;
void lockstep_listen_to_extensions(lockstep::capture::ExtensionListener listener) noexcept;
}
#pragma GCC visibility pop
