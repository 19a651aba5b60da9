#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "model/trace.hpp"

namespace lockstep {

// How the user's code made a call, which decides what help can suggest.
struct CallerOfCollective {
    enum class Language : uint8_t { unknown, c, cpp, fortran, python };

    Language language = Language::unknown;
    bool through_library = false;  // so the user does not choose the collective or its arguments
    std::string entry;             // the library's function that the user called, where known
    // Where other ranks are inside the same function, called from the same line: the one below it that sets this call
    // apart from theirs, or empty if none does.
    std::optional<std::string> parting_entry;
    bool in_backward_pass = false;

    // "VecNorm", or "the library"
    [[nodiscard]] std::string entry_or_library() const { return entry.empty() ? "the library" : entry; }
    // One of MPI's constants as the user spells it: "MPI_IN_PLACE" or "MPI.IN_PLACE".
    [[nodiscard]] std::string mpi_name(std::string_view name) const;
    // One of the corrected collectives by its full name; empty where it cannot be called.
    [[nodiscard]] std::string corrected_name(std::string_view name) const;
};

// Whether a frame is in code that the user did not build. It stands for the user's line in a stack that has no other.
[[nodiscard]] bool is_installed(const Site& frame);

[[nodiscard]] CallerOfCollective caller_of(const Trace& trace, CallRef call);

}  // namespace lockstep
