#pragma once

#include <optional>
#include <span>
#include <string>

#include "capture/stacks/unwinder.hpp"

// Asks the job's C++ library, which is another than the tracer's own.
namespace lockstep::capture {

// Before the other function. Not for a signal handler.
void find_cxx_library();

struct ThrownException {
    std::string mangled_type;
    std::string text;
    std::span<const NativeFrame> frames;  // without those of the handler that std::terminate has called
};
// The exception for which this thread, with these frames, is in std::terminate.
[[nodiscard]] std::optional<ThrownException> uncaught_exception(Unwinder& unwinder,
                                                                std::span<const NativeFrame> frames);

}  // namespace lockstep::capture
