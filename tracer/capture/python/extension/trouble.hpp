#pragma once

#include <string_view>

#include "model/process.hpp"

// What the extension does about trouble of its own where it cannot raise: note a gap, and let the program go on.
namespace lockstep::python {

// Once for each `loss`, which is a literal. It needs the GIL.
void note_hook_failure(const char* loss, std::string_view cause, GapKind kind = GapKind::detail);

// The same for the Python exception that is set. An interrupt or an exit is the program's, and is raised again soon.
void absorb_error(const char* loss, GapKind kind = GapKind::detail);

}  // namespace lockstep::python
