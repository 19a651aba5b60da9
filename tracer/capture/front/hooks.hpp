#pragma once

#include <span>

#include "capture/front/back_end.hpp"

namespace lockstep::capture {

extern constinit thread_local Thread this_thread __attribute__((tls_model("initial-exec")));

// One for each exported C function of MPI.
[[nodiscard]] std::span<Hook> all_hooks();

}  // namespace lockstep::capture
