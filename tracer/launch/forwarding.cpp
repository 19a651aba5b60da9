// The launchers of MPICH, Intel MPI and Flux forward the whole environment, and so do Slurm and PALS unless told
// otherwise. Open MPI forwards only what it is asked to, and its versions are asked in different ways.
#include "launch/forwarding.hpp"

#include <fmt/core.h>

#include <cctype>
#include <sstream>

#include "launch/command_line.hpp"
#include "launch/own_files.hpp"

namespace lockstep {
namespace {

constexpr const char* open_mpi_list = "mca_base_env_list";

void append(std::string& list, const std::string& separator, const std::string& item) {
    if (!list.empty()) list += separator;
    list += item;
}

std::string in_capitals(std::string text) {
    for (char& letter : text) letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
    return text;
}

std::string names_of(const EnvironmentChanges& variables, const std::string& separator) {
    std::string names;
    for (const auto& [name, value] : variables) {
        if (value) append(names, separator, name);
    }
    return names;
}

std::string open_mpi_entries(const EnvironmentChanges& variables, const std::string& separator) {
    std::string entries;
    for (const auto& [name, value] : variables) {
        if (!value) continue;
        // Listed by name alone, a variable whose value holds '=' is lost.
        const bool spelled_out = value->find('=') != std::string::npos && value->find(separator) == std::string::npos;
        append(entries, separator, spelled_out ? name + "=" + *value : name);
    }
    return entries;
}

std::optional<std::string> list_in_parameter_files(const std::string& launcher) {
    std::string defaults = inherited("HOME") + "/.openmpi/mca-params.conf";
    for (const auto& program : {find_program(launcher), find_program("mpirun")}) {
        if (program)
            defaults += fmt::format(",{}/../etc/openmpi-mca-params.conf", program->substr(0, program->rfind('/')));
    }
    defaults += ",/etc/openmpi/openmpi-mca-params.conf";
    std::istringstream paths{inherited("OMPI_MCA_mca_base_param_files", defaults)};
    for (std::string path; std::getline(paths, path, ',');) {
        std::istringstream lines{small_text_file(path)};
        for (std::string name, value; std::getline(lines >> std::ws, name);) {
            const size_t equals = name.find('=');
            if (equals == std::string::npos || name.substr(0, name.find_first_of(" \t=")) != open_mpi_list) continue;
            std::getline(std::istringstream{name.substr(equals + 1)} >> std::ws, value);
            return value.substr(0, value.find_last_not_of(" \t\r") + 1);
        }
    }
    return std::nullopt;
}

bool mentioned_in_script(const std::vector<std::string>& command) {
    for (const std::string& word : command) {
        const std::string text = word + small_text_file(find_program(word).value_or(word));
        if (text.find(open_mpi_list) != std::string::npos) return true;
    }
    return false;
}

// Open MPI 4 has two lists of variables to forward: mca_base_env_list, and the one that `mpirun -x` adds to. It aborts
// a job that has both. So the tracer's variables go into the first if the user has set it, and else the second.
std::optional<std::string> forward_under_open_mpi_4(JobOptions& job, const EnvironmentChanges& variables) {
    const std::string list_variable = fmt::format("OMPI_MCA_{}", open_mpi_list);
    const std::string separator = inherited(list_variable + "_delimiter", ";");
    for (size_t index = 0; index + 1 < job.command.size(); ++index) {
        if (job.command[index] != open_mpi_list) continue;
        append(job.command[index + 1], separator, open_mpi_entries(variables, separator));
        return std::nullopt;
    }
    if (mentioned_in_script(job.command)) {
        return fmt::format("the job sets {} itself. To trace ranks on other hosts under Open MPI 4, add to it: {}",
                           open_mpi_list, names_of(variables, separator));
    }
    std::string list = inherited(list_variable);
    if (list.empty()) list = list_in_parameter_files(job.command.empty() ? "mpirun" : job.command[0]).value_or("");
    if (list.empty()) {
        job.environment[list_variable + "_internal"] = open_mpi_entries(variables, ";");
    } else {
        job.environment[list_variable] = list + separator + open_mpi_entries(variables, separator);
    }
    return std::nullopt;
}

void forward_under_open_mpi_5(JobOptions& job, const EnvironmentChanges& variables) {
    const std::string patterns = "PMIX_MCA_pmdl_ompi_include_envars";
    job.environment[patterns] = inherited(patterns, "OMPI_*,OPAL_*") + "," + names_of(variables, ",");
}

// After `sbatch --export=NONE` or `--export=NAMES`, srun passes on only what this variable lists.
void forward_under_slurm(JobOptions& job, const EnvironmentChanges& variables) {
    for (const char* name : {"SLURM_EXPORT_ENV", "SRUN_EXPORT_ENV"}) {
        std::string list = inherited(name, "ALL");
        const std::string words = "," + in_capitals(list) + ",";
        if (words.find(",ALL,") != std::string::npos) continue;
        if (words == ",NONE," || words == ",NIL,") list.clear();
        append(list, ",", names_of(variables, ","));
        job.environment[name] = list;
    }
}

// These two variables stand for the options --envlist and --envall.
void forward_under_pals(JobOptions& job, const EnvironmentChanges& variables) {
    std::string list = inherited("PALS_ENVLIST");
    const std::string all = in_capitals(inherited("PALS_ENVALL", "1"));
    const bool holds_back = all == "0" || all == "OFF" || all.starts_with('F') || all.starts_with('N');
    if (list.empty() && !holds_back) return;
    append(list, ",", names_of(variables, ","));
    job.environment["PALS_ENVLIST"] = list;
}

// Under LSF, Spectrum MPI's jsrun and mpirun give the ranks an LD_PRELOAD of their own, which starts with this
// variable.
void forward_under_spectrum_mpi(JobOptions& job, const EnvironmentChanges& variables) {
    const auto preloads = variables.find("LD_PRELOAD");
    if (inherited("LSB_JOBID").empty() || preloads == variables.end()) return;
    std::string list = preloads->second.value_or("");
    if (const std::string users = inherited("OMPI_LD_PRELOAD_PREPEND"); !users.empty()) append(list, ":", users);
    job.environment["OMPI_LD_PRELOAD_PREPEND"] = list;
}

}  // namespace

std::optional<std::string> forward_to_remote_ranks(JobOptions& job) {
    const EnvironmentChanges variables = job.environment;
    forward_under_slurm(job, variables);
    forward_under_pals(job, variables);
    forward_under_spectrum_mpi(job, variables);
    forward_under_open_mpi_5(job, variables);
    return forward_under_open_mpi_4(job, variables);
}

}  // namespace lockstep
