#include "capture/front/launcher.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <string_view>
#include <vector>

#include "model/hash.hpp"
#include "spool/clock.hpp"
#include "spool/file.hpp"

namespace lockstep::capture {
namespace {

std::vector<std::string> split(std::string_view text, char separator) {
    std::vector<std::string> words;
    for (size_t start = 0; start < text.size();) {
        const size_t end = std::min(text.find(separator, start), text.size());
        words.emplace_back(text.substr(start, end - start));
        start = end + 1;
    }
    return words;
}

std::string process_file(pid_t pid, const char* name) {
    return spool::read_start("/proc/" + std::to_string(pid) + "/" + name, 4096);
}

// A field of /proc/PID/stat, numbered as in proc(5). The name before them may hold spaces.
std::string status_field(pid_t pid, size_t number) {
    const std::string status = process_file(pid, "stat");
    const std::vector<std::string> fields = split(std::string_view{status}.substr(status.rfind(')') + 1), ' ');
    return number - 2 < fields.size() ? fields[number - 2] : "";
}

pid_t parent_of(pid_t pid) { return std::atoi(status_field(pid, 4).c_str()); }

// Unlike the bare id, this is never used again.
std::string process_identity(pid_t pid) {
    return std::to_string(pid) + " " + status_field(pid, 22) + " " + std::to_string(spool::boot_identity());
}

// MPICH's launcher names a job only on the command line of its proxies, by the address where it listens.
std::string hydra_job(bool one_host) {
    for (pid_t pid = getppid(); pid > 1; pid = parent_of(pid)) {
        const std::vector<std::string> words = split(process_file(pid, "cmdline"), '\0');
        const auto option = std::ranges::find_if(
            words, [](const std::string& word) { return word == "--control-port" || word == "--upstream-port"; });
        if (option == words.end() || option + 1 == words.end()) continue;
        return one_host ? process_identity(parent_of(pid)) : option[1];
    }
    return "";
}

std::string values_of(std::span<const char* const> names) {
    std::string values;
    for (const char* name : names) {
        if (name != nullptr && !environment(name).empty()) values += environment(name) + " ";
    }
    return values;
}

// Empty unless an MPI's own mpirun started the job. Its remote ranks may lack the batch system's variables.
std::string mpirun_job(int32_t world_size) {
    const auto one_host = [&](const char* local_size) { return environment(local_size) == std::to_string(world_size); };
    if (std::string address = environment("OMPI_MCA_orte_hnp_uri"); !address.empty()) return address;
    if (std::string name = environment("PMIX_NAMESPACE"); name.starts_with("prte")) {
        // What follows the @ counts the launches of one mpirun, and in a container the rest is the same every time.
        if (!one_host("OMPI_COMM_WORLD_LOCAL_SIZE") || !name.starts_with("prterun")) return name;
        return name.substr(0, name.rfind('@')) + environment("PMIX_SERVER_URI21");
    }
    if (environment("MPI_LOCALNRANKS").empty()) return "";
    const std::string intels = environment("I_MPI_HYDRA_UUID");
    return intels.empty() ? hydra_job(one_host("MPI_LOCALNRANKS")) : intels;
}

std::string job_description(int32_t world_size) {
    if (std::string job = mpirun_job(world_size); !job.empty()) return job;
    std::string named = values_of(batch_job_variables);
    // Under jsrun it is a small number, which the next batch job has too.
    if (const std::string name = environment("PMIX_NAMESPACE"); !name.empty()) return named + name;
    if (environment("LOCAL_WORLD_SIZE") == std::to_string(world_size)) return process_identity(getppid());
    if (world_size == 1) return process_identity(getpid());
    for (const LauncherVariables& launcher : launcher_variables) named += values_of({&launcher.launch, 1});
    named += values_of(std::array{"ALPS_APP_ID", "PMI_JOBID", "PMI_KVSNAME", "TORCHELASTIC_RUN_ID"});
    const std::string master = environment("MASTER_ADDR");
    const bool master_is_here = master.empty() || master == "localhost" || master.starts_with("127.");
    if (!master_is_here) return named + master + ":" + environment("MASTER_PORT");
    return named.empty() || !master.empty() ? process_identity(getppid()) : named;
}

}  // namespace

std::string environment(const char* name) {
    const char* value = std::getenv(name);
    return value != nullptr ? value : "";
}

std::string launcher_run_id(int32_t world_size) {
    char digits[16];
    std::snprintf(digits, sizeof digits, "%08x", static_cast<uint32_t>(hash_text(job_description(world_size))));
    return digits;
}

std::string program_name() {
    const std::vector<std::string> words = split(process_file(getpid(), "cmdline"), '\0');
    if (words.empty()) return "job";
    const auto script = std::ranges::find_if(words, [](const std::string& word) { return word.ends_with(".py"); });
    const bool is_python = words[0].substr(words[0].rfind('/') + 1).starts_with("python");
    return is_python && script != words.end() ? script->substr(0, script->size() - 3) : words[0];
}

}  // namespace lockstep::capture
