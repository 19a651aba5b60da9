#pragma once

#include <optional>
#include <string>

#include "interface/mpi_abis.hpp"

namespace lockstep {

// The library with this ABI that was installed together with a launcher. Lockstep's own MPI programs are linked to the
// MPI of their build. With this one preloaded they run on the launcher's, whose release or maker may be another.
[[nodiscard]] std::optional<std::string> library_of_launcher(const std::string& launcher, const MpiAbi& abi);

}  // namespace lockstep
