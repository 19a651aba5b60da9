#pragma once

#include <sys/stat.h>

#include <string_view>

namespace lockstep::capture {

// The job's standard error. A job may close it, and then gets its number for the next file that it opens.
class ErrorStream {
public:
    ErrorStream();
    // False unless it is still what it was when this object was made.
    [[nodiscard]] bool is_safe() const noexcept;

private:
    struct stat first_ {};
};

// Writes "lockstep: TEXT" to standard error, in one piece so that the lines of several ranks do not mix. It needs no
// memory, and raises no signal if nobody reads.
void print_line(std::string_view text) noexcept;

}  // namespace lockstep::capture
