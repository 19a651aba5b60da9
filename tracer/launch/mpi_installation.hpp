#pragma once

#include <optional>
#include <string>

#include "interface/mpi_abis.hpp"
#include "launch/job.hpp"

namespace lockstep {

// The library with this ABI that was installed together with a launcher.
[[nodiscard]] std::optional<std::string> library_of_launcher(const std::string& launcher, const MpiAbi& abi);

// Lockstep's own MPI programs are linked to the MPI of their build. With these variables they run on the launcher's,
// which may be another release or another maker's.
void preload_library_of_launcher(const std::string& launcher, const MpiAbi& abi, EnvironmentChanges& of_ranks);

}  // namespace lockstep
