#pragma once

#include <string_view>

#include "capture/mpi/arguments.hpp"
#include "model/fingerprint.hpp"
#include "rules/guard_digest.hpp"

// How --repair takes over a blocking collective. ../repair implements this, and is compiled into each back end.
namespace lockstep::capture {

struct Repair {
    std::string_view name;  // becomes Fingerprint::repair
    // Runs in place of the library's function, after the guard, and returns MPI's error code. The MPI calls that it
    // makes are not recorded. It must not throw.
    int (*run)(const Arguments& arguments, const Fingerprint& call);
};

// The repair for this call, or null; all ranks must decide alike. The answer is cached by fingerprint, so it must
// depend on nothing else. `selection` is LOCKSTEP_REPAIR, which is not empty. A call with no communicator has a
// seat of size 0.
[[nodiscard]] __attribute__((weak)) const Repair* choose_repair(const Fingerprint& call, const Seat& seat,
                                                                std::string_view selection);

}  // namespace lockstep::capture
