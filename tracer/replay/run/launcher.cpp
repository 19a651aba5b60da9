#include "replay/run/launcher.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <thread>

#include "interface/variables.hpp"
#include "launch/own_files.hpp"
#include "launch/tracer_environment.hpp"

namespace lockstep::replay {
namespace {

struct KnownMpi {
    std::string_view name;
    std::string_view library;           // how it introduces itself
    std::string_view mpirun;            // where the build found it
    std::string_view launcher_program;  // what its mpirun is a link to
};

constexpr KnownMpi known_mpis[] = {
    {"openmpi", "Open MPI", LOCKSTEP_OPENMPI_MPIRUN, "rterun"},
    {"mpich", "MPICH", LOCKSTEP_MPICH_MPIRUN, "hydra"},
};

std::string executor_of(std::string_view mpi) { return own_path(fmt::format("lib/lockstep/replay-{}", mpi)); }

bool is_installed(const KnownMpi& mpi) { return access(executor_of(mpi.name).c_str(), X_OK) == 0; }

bool owns_launcher(const KnownMpi& mpi, const std::string& launcher) {
    std::error_code ignored;
    const std::string program =
        std::filesystem::canonical(find_program(launcher).value_or(launcher), ignored).filename();
    return program.find(mpi.launcher_program) != std::string::npos || program.find(mpi.name) != std::string::npos;
}

const KnownMpi& choose_mpi(const Plan& plan, const RunOptions& options) {
    const KnownMpi* best = nullptr;
    int best_score = -1;
    std::string installed;
    for (const KnownMpi& mpi : known_mpis) {
        if (!is_installed(mpi)) continue;
        installed += fmt::format("{}{}", installed.empty() ? "" : " and ", mpi.name);
        if (!options.mpi.empty() && options.mpi != mpi.name) continue;
        const int score = (!options.launcher.empty() && owns_launcher(mpi, options.launcher[0]) ? 2 : 0) +
                          (plan.recorded_library.find(mpi.library) != std::string::npos ? 1 : 0);
        if (score > best_score) best = &mpi;
        best_score = std::max(best_score, score);
    }
    if (best != nullptr) return *best;
    if (installed.empty()) throw Error{"this Lockstep was built without MPI, so it cannot replay; --emit still works"};
    throw Error{fmt::format("cannot replay under '{}': this Lockstep was built for {}", options.mpi, installed)};
}

std::string own_launcher(const KnownMpi& mpi) {
    for (const std::string& name :
         {std::string{mpi.mpirun}, fmt::format("mpirun.{}", mpi.name), std::string{"mpirun"}}) {
        if (const auto path = name.empty() ? std::nullopt : find_program(name)) return *path;
    }
    throw Error{fmt::format("cannot find the mpirun of {}; name a launcher with --launcher", mpi.library)};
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

// Through `env`, the tracer reaches every rank under any launcher.
std::vector<std::string> recording_prefix(const std::string& trace_path, const std::string& folder) {
    std::vector<std::string> words{"env"};
    for (const auto& [name, value] : tracer_environment()) words.push_back(name + "=" + value.value_or(""));
    for (const char* name : variable::all) words.push_back(fmt::format("{}=", name));
    words.push_back(fmt::format("{}={}", variable::trace, std::filesystem::absolute(trace_path).string()));
    words.push_back(fmt::format("{}={}", variable::run_id, run_id_of(folder)));
    words.push_back(fmt::format("{}=1", variable::supervised));
    return words;
}

}  // namespace

std::vector<std::string> available_mpis() {
    std::vector<std::string> names;
    for (const KnownMpi& mpi : known_mpis) {
        if (is_installed(mpi)) names.emplace_back(mpi.name);
    }
    return names;
}

std::string run_id_of(const std::string& folder) { return folder.substr(folder.rfind('-') + 1); }

JobOptions job_for(const Plan& plan, const RunOptions& options, const std::string& folder) {
    const KnownMpi& mpi = choose_mpi(plan, options);
    JobOptions job{.command = options.launcher, .capture_output = true, .own_session = true};
    if (job.command.empty()) job.command = {own_launcher(mpi)};
    job.command.insert(job.command.end(), {"-n", std::to_string(plan.ranks())});
    if (!options.trace_path.empty()) {
        const std::vector<std::string> prefix = recording_prefix(options.trace_path, folder);
        job.command.insert(job.command.end(), prefix.begin(), prefix.end());
    }
    job.command.insert(job.command.end(), {executor_of(mpi.name), folder});
    if (mpi.name == "openmpi") add_open_mpi_defaults(job.environment, plan.ranks());
    return job;
}

}  // namespace lockstep::replay
