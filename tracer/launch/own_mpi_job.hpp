#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "launch/job.hpp"

namespace lockstep {

// One of Lockstep's own MPI programs, which is built once for each ABI, and how to start it.
struct OwnMpiJob {
    std::string_view program;      // "replay" or "fold"
    std::string_view without_mpi;  // what the user can do instead
    std::string argument;
    std::vector<std::string> launcher;  // empty for the mpirun of the chosen MPI
    std::optional<int32_t> ranks;       // unless the launcher's words say how many
    std::string mpi;                    // empty for that of the launcher, or else of the recorded library
    std::string recorded_library;
    EnvironmentChanges of_ranks;
};

// The ABIs that the program is installed for.
[[nodiscard]] std::vector<std::string> mpis_of_program(std::string_view program);
// Whether it is installed for some MPI, and there is a launcher: the given one, or that MPI's own.
[[nodiscard]] bool can_start_mpi_program(std::string_view program, const std::vector<std::string>& launcher);
// Appends `env` and the variables, which so reach every rank under any launcher.
void set_for_ranks(std::vector<std::string>& command, const EnvironmentChanges& variables);
// It captures the job's output. Throws Error if the program is not installed for that MPI.
[[nodiscard]] JobOptions job_options_for(OwnMpiJob job);

// The words of a --launcher option. Throws Error for what only a shell could run.
[[nodiscard]] std::vector<std::string> launcher_words(const std::string& launcher);

}  // namespace lockstep
