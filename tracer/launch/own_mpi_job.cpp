#include "launch/own_mpi_job.hpp"

#include <fmt/core.h>
#include <unistd.h>
#include <wordexp.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <thread>

#include "launch/mpi_installation.hpp"
#include "launch/own_files.hpp"

namespace lockstep {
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

std::string path_of(std::string_view program, const KnownMpi& mpi) {
    return own_path(fmt::format("lib/lockstep/{}-{}", program, mpi.abi.name));
}

bool is_installed(std::string_view program, const KnownMpi& mpi) {
    return access(path_of(program, mpi).c_str(), X_OK) == 0;
}

bool owns_launcher(const KnownMpi& mpi, const std::string& launcher) {
    if (library_of_launcher(launcher, mpi.abi)) return true;
    std::error_code ignored;
    const std::string program =
        std::filesystem::canonical(find_program(launcher).value_or(launcher), ignored).filename();
    return program.find(mpi.launcher_program) != std::string::npos || program.find(mpi.abi.name) != std::string::npos;
}

// A wheel has programs for every MPI, so the plain `mpirun` may well be another one's.
bool may_start(const KnownMpi& mpi, const std::string& launcher) {
    if (&mpi.abi == &standard_abi) return library_of_launcher(launcher, mpi.abi).has_value();
    return owns_launcher(mpi, launcher) ||
           std::ranges::none_of(known_mpis, [&](const KnownMpi& other) { return owns_launcher(other, launcher); });
}

std::optional<std::string> find_launcher(const KnownMpi& mpi) {
    for (const std::string& name : {std::string{mpi.mpirun}, fmt::format("mpirun.{}", mpi.abi.name)}) {
        if (const auto path = name.empty() ? std::nullopt : find_program(name)) return *path;
    }
    const std::optional<std::string> plain = find_program("mpirun");
    return plain && may_start(mpi, *plain) ? plain : std::nullopt;
}

// The launcher counts most. A library on the standard ABI also has its maker's name.
int suitability(const KnownMpi& mpi, const OwnMpiJob& job) {
    const bool recorded = std::ranges::any_of(mpi.libraries, [&](std::string_view library) {
        return !library.empty() && job.recorded_library.find(library) != std::string::npos;
    });
    const bool has_launcher =
        job.launcher.empty() ? find_launcher(mpi).has_value() : owns_launcher(mpi, job.launcher[0]);
    const int for_trace = &mpi.abi == &standard_abi ? 2 : 1;
    return (has_launcher ? 4 : 0) + (recorded ? for_trace : 0);
}

const KnownMpi& choose_mpi(const OwnMpiJob& job) {
    const KnownMpi* best = nullptr;
    int best_score = -1;
    std::string installed;
    for (const KnownMpi& mpi : known_mpis) {
        if (!is_installed(job.program, mpi)) continue;
        installed += fmt::format("{}{}", installed.empty() ? "" : " and ", mpi.abi.name);
        if (!job.mpi.empty() && job.mpi != mpi.abi.name) continue;
        const int score = suitability(mpi, job);
        if (score > best_score) best = &mpi;
        best_score = std::max(best_score, score);
    }
    if (best != nullptr) return *best;
    if (installed.empty()) {
        throw Error{fmt::format("this Lockstep was built without MPI, so it cannot {} as an MPI job; {}", job.program,
                                job.without_mpi)};
    }
    throw Error{fmt::format("cannot {} under '{}': this Lockstep was built for {}", job.program, job.mpi, installed)};
}

std::string own_launcher(const KnownMpi& mpi) {
    if (const std::optional<std::string> path = find_launcher(mpi)) return *path;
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

}  // namespace

std::vector<std::string> mpis_of_program(std::string_view program) {
    std::vector<std::string> names;
    for (const KnownMpi& mpi : known_mpis) {
        if (is_installed(program, mpi)) names.emplace_back(mpi.abi.name);
    }
    return names;
}

bool can_start_mpi_program(std::string_view program, const std::vector<std::string>& launcher) {
    return std::ranges::any_of(known_mpis, [&](const KnownMpi& mpi) {
        return is_installed(program, mpi) && (!launcher.empty() || find_launcher(mpi));
    });
}

void set_for_ranks(std::vector<std::string>& command, const EnvironmentChanges& variables) {
    if (!variables.empty()) command.emplace_back("env");
    for (const auto& [name, value] : variables) command.push_back(fmt::format("{}={}", name, value.value_or("")));
}

JobOptions job_options_for(OwnMpiJob job) {
    const KnownMpi& mpi = choose_mpi(job);
    JobOptions options{.command = job.launcher, .capture_output = true, .own_session = true};
    std::vector<std::string>& command = options.command;
    if (command.empty()) command = {own_launcher(mpi)};
    if (job.ranks) command.insert(command.end(), {"-n", std::to_string(*job.ranks)});
    preload_library_of_launcher(command[0], mpi.abi, job.of_ranks);
    set_for_ranks(command, job.of_ranks);
    command.insert(command.end(), {path_of(job.program, mpi), job.argument});
    if (mpi.abi.name == "openmpi") add_open_mpi_defaults(options.environment, job.ranks.value_or(1));
    return options;
}

std::vector<std::string> launcher_words(const std::string& launcher) {
    wordexp_t words{};
    if (wordexp(launcher.c_str(), &words, WRDE_NOCMD) != 0) {
        throw Error{fmt::format("--launcher takes a program and its options, not a shell command: {}", launcher)};
    }
    std::vector<std::string> result{words.we_wordv, words.we_wordv + words.we_wordc};
    wordfree(&words);
    return result;
}

}  // namespace lockstep
