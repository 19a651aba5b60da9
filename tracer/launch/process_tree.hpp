#pragma once

#include <sys/types.h>

#include <vector>

namespace lockstep {

// Snapshots of /proc, which may be out of date at once.
[[nodiscard]] std::vector<pid_t> children_of(pid_t parent);
// Parents come before their children.
[[nodiscard]] std::vector<pid_t> descendants_of(pid_t ancestor);

// Whether an MPI launcher started this very process as one of several ranks.
[[nodiscard]] bool started_as_one_of_several_ranks();

}  // namespace lockstep
