#include "replay/run/launcher.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <thread>

#include "interface/variables.hpp"
#include "launch/mpi_installation.hpp"
#include "launch/own_files.hpp"
#include "launch/tracer_environment.hpp"

namespace lockstep::replay {
namespace {

struct KnownMpi {
    const MpiAbi& abi;
    std::array<std::string_view, 2> libraries;  // how they are named in a trace
    std::string_view mpirun;                    // where the build found it
    std::string_view launcher_program;          // what its mpirun is a link to
};

constexpr KnownMpi known_mpis[] = {
    {mpi_abis[0], {"Open MPI"}, LOCKSTEP_OPENMPI_MPIRUN, "rterun"},
    {mpi_abis[1], {"MPICH", "Intel"}, LOCKSTEP_MPICH_MPIRUN, "hydra"},
    {standard_abi, {on_standard_abi}, LOCKSTEP_MPIABI_MPIRUN, "hydra"},
};

std::string executor_of(std::string_view mpi) { return own_path(fmt::format("lib/lockstep/replay-{}", mpi)); }

bool is_installed(const KnownMpi& mpi) { return access(executor_of(mpi.abi.name).c_str(), X_OK) == 0; }

bool owns_launcher(const KnownMpi& mpi, const std::string& launcher) {
    if (library_of_launcher(launcher, mpi.abi)) return true;
    std::error_code ignored;
    const std::string program =
        std::filesystem::canonical(find_program(launcher).value_or(launcher), ignored).filename();
    return program.find(mpi.launcher_program) != std::string::npos || program.find(mpi.abi.name) != std::string::npos;
}

// The launcher counts most. A library on the standard ABI also has its maker's name, and may be gone since the build.
int suitability(const KnownMpi& mpi, const Plan& plan, const RunOptions& options) {
    const bool recorded = std::ranges::any_of(mpi.libraries, [&](std::string_view library) {
        return !library.empty() && plan.recorded_library.find(library) != std::string::npos;
    });
    const bool owns = !options.launcher.empty() && owns_launcher(mpi, options.launcher[0]);
    const bool is_here = !options.launcher.empty() || find_program(std::string{mpi.mpirun});
    const int for_trace = &mpi.abi != &standard_abi ? 1 : is_here ? 2 : 0;
    return (owns ? 4 : 0) + (recorded ? for_trace : 0);
}

const KnownMpi& choose_mpi(const Plan& plan, const RunOptions& options) {
    const KnownMpi* best = nullptr;
    int best_score = -1;
    std::string installed;
    for (const KnownMpi& mpi : known_mpis) {
        if (!is_installed(mpi)) continue;
        installed += fmt::format("{}{}", installed.empty() ? "" : " and ", mpi.abi.name);
        if (!options.mpi.empty() && options.mpi != mpi.abi.name) continue;
        const int score = suitability(mpi, plan, options);
        if (score > best_score) best = &mpi;
        best_score = std::max(best_score, score);
    }
    if (best != nullptr) return *best;
    if (installed.empty()) throw Error{"this Lockstep was built without MPI, so it cannot replay; --emit still works"};
    throw Error{fmt::format("cannot replay under '{}': this Lockstep was built for {}", options.mpi, installed)};
}

std::string own_launcher(const KnownMpi& mpi) {
    for (const std::string& name :
         {std::string{mpi.mpirun}, fmt::format("mpirun.{}", mpi.abi.name), std::string{"mpirun"}}) {
        if (const auto path = name.empty() ? std::nullopt : find_program(name)) return *path;
    }
    throw Error{fmt::format("cannot find the mpirun of {}; name a launcher with --launcher", mpi.abi.title)};
}

// Unless the user says otherwise, Open MPI may run as root and on too few cores, and gives up a stuck job at once.
void add_open_mpi_defaults(EnvironmentChanges& environment, int32_t ranks) {
    const auto suggest = [&](const char* name, const char* value) {
        if (std::getenv(name) == nullptr) environment[name] = value;
    };
    suggest("OMPI_ALLOW_RUN_AS_ROOT", "1");
    suggest("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1");
    suggest("OMPI_MCA_rmaps_base_oversubscribe", "1");
    suggest("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe");
    suggest("OMPI_MCA_odls_base_sigkill_timeout", "0");
    if (static_cast<unsigned>(ranks) > std::thread::hardware_concurrency()) {
        suggest("OMPI_MCA_mpi_yield_when_idle", "1");
    }
}

EnvironmentChanges recording_variables(const std::string& trace_path, const std::string& folder) {
    EnvironmentChanges variables = tracer_environment();
    for (const char* name : variable::all) variables[name] = "";
    variables[variable::trace] = std::filesystem::absolute(trace_path).string();
    variables[variable::run_id] = run_id_of(folder);
    variables[variable::supervised] = "1";
    return variables;
}

}  // namespace

std::vector<std::string> available_mpis() {
    std::vector<std::string> names;
    for (const KnownMpi& mpi : known_mpis) {
        if (is_installed(mpi)) names.emplace_back(mpi.abi.name);
    }
    return names;
}

std::string run_id_of(const std::string& folder) { return folder.substr(folder.rfind('-') + 1); }

JobOptions job_for(const Plan& plan, const RunOptions& options, const std::string& folder) {
    const KnownMpi& mpi = choose_mpi(plan, options);
    JobOptions job{.command = options.launcher, .capture_output = true, .own_session = true};
    if (job.command.empty()) job.command = {own_launcher(mpi)};
    job.command.insert(job.command.end(), {"-n", std::to_string(plan.ranks())});
    EnvironmentChanges of_ranks;
    if (!options.trace_path.empty()) of_ranks = recording_variables(options.trace_path, folder);
    if (!options.launcher.empty()) preload_library_of_launcher(options.launcher[0], mpi.abi, of_ranks);
    // Through `env`, they reach every rank under any launcher.
    if (!of_ranks.empty()) job.command.emplace_back("env");
    for (const auto& [name, value] : of_ranks) job.command.push_back(fmt::format("{}={}", name, value.value_or("")));
    job.command.insert(job.command.end(), {executor_of(mpi.abi.name), folder});
    if (mpi.abi.name == "openmpi") add_open_mpi_defaults(job.environment, plan.ranks());
    return job;
}

}  // namespace lockstep::replay
