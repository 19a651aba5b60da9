#pragma once

#include <charconv>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <optional>

// What the job's launcher tells a process about its rank, through the environment.
namespace lockstep {

struct LauncherVariables {
    const char* rank = nullptr;
    const char* size = nullptr;  // null if the launcher does not tell it
    // It names one start of ranks within the batch job. Null if that takes more than a variable.
    const char* launch = nullptr;
    bool starts_mpi = true;
};

// A process may have the variables of several, as under mpirun in a Slurm job. The earlier row counts.
inline constexpr LauncherVariables launcher_variables[] = {
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    {"PMI_RANK", "PMI_SIZE"},
    {"PMIX_RANK"},
    {.rank = "RANK", .size = "WORLD_SIZE", .starts_mpi = false},  // torchrun
    {"FLUX_TASK_RANK", "FLUX_JOB_SIZE", "FLUX_JOB_ID"},
    {"JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE"},  // LSF's jsrun
    {.rank = "PALS_RANKID", .launch = "PALS_APID"},
    // A batch script has the first too, but only a step has the others.
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_ID"},
    // LSF_PM_TASKID and PBS_TASKNUM count from 1 what blaunch and pbsdsh start, usually an MPI's helpers. They are no
    // ranks.
};

// Together they name a batch job. A requeued job keeps its id, and the jobs of an LSF array share theirs.
inline constexpr const char* batch_job_variables[] = {"SLURM_JOB_ID", "SLURM_RESTART_COUNT", "LSB_JOBID",
                                                      "LSB_JOBINDEX", "PBS_JOBID",           "FLUX_JOB_ID_PATH"};

[[nodiscard]] inline std::optional<int32_t> number_in_variable(const char* name) {
    const char* const text = name != nullptr ? std::getenv(name) : nullptr;
    int32_t number = 0;
    if (text == nullptr || std::from_chars(text, text + std::strlen(text), number).ec != std::errc{}) {
        return std::nullopt;
    }
    return number;
}

// The rank that any launcher gave this process, even one that does not tell the job's size.
[[nodiscard]] inline std::optional<int32_t> launcher_rank() {
    for (const LauncherVariables& launcher : launcher_variables) {
        if (const std::optional<int32_t> rank = number_in_variable(launcher.rank)) return rank;
    }
    return std::nullopt;
}

struct RankAndSize {
    int32_t rank = 0;
    int32_t size = 0;
    bool operator==(const RankAndSize&) const = default;
};

enum class Launchers : uint8_t { of_mpi, others };

// From the first of these launchers that tells both.
[[nodiscard]] inline std::optional<RankAndSize> rank_and_size_from(Launchers which) {
    for (const LauncherVariables& launcher : launcher_variables) {
        if (launcher.starts_mpi != (which == Launchers::of_mpi)) continue;
        const std::optional<int32_t> rank = number_in_variable(launcher.rank);
        const std::optional<int32_t> size = number_in_variable(launcher.size);
        if (rank && size && *rank >= 0 && *rank < *size) return RankAndSize{*rank, *size};
    }
    return std::nullopt;
}

// From the innermost launcher: mpirun or srun may start torchrun on each host, which then starts the ranks.
[[nodiscard]] inline std::optional<RankAndSize> launcher_rank_and_size() {
    const std::optional<RankAndSize> inner = rank_and_size_from(Launchers::others);
    return inner ? inner : rank_and_size_from(Launchers::of_mpi);
}

}  // namespace lockstep
