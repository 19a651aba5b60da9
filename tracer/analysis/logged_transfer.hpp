#pragma once

#include "model/process.hpp"

namespace lockstep {

// A log has a wait only for a send or a receive that the device had before its unfinished collectives.
[[nodiscard]] inline bool stands_at_transfer(const Process& process) {
    return process.imported && !process.waits.empty();
}

}  // namespace lockstep
