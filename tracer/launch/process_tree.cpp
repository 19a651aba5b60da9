#include "launch/process_tree.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <unordered_map>

#include "interface/launchers.hpp"
#include "launch/command_line.hpp"

namespace lockstep {
namespace {

pid_t parent_of(pid_t process) {
    const int file = open(("/proc/" + std::to_string(process) + "/stat").c_str(), O_RDONLY | O_CLOEXEC);
    if (file < 0) return 0;
    std::array<char, 256> line{};
    const ssize_t size = read(file, line.data(), line.size() - 1);
    close(file);
    // "PID (NAME) STATE PARENT ...", where the name may hold anything.
    const char* name_end = size > 0 ? std::strrchr(line.data(), ')') : nullptr;
    pid_t parent = 0;
    return name_end != nullptr && std::sscanf(name_end, ") %*c %d", &parent) == 1 ? parent : 0;
}

std::unordered_map<pid_t, std::vector<pid_t>> children_by_parent() {
    std::unordered_map<pid_t, std::vector<pid_t>> children;
    DIR* folder = opendir("/proc");
    if (folder == nullptr) return children;
    while (const dirent* entry = readdir(folder)) {
        if (const pid_t process = std::atoi(entry->d_name); process > 0)
            children[parent_of(process)].push_back(process);
    }
    closedir(folder);
    return children;
}

}  // namespace

std::vector<pid_t> children_of(pid_t parent) { return children_by_parent()[parent]; }

std::vector<pid_t> descendants_of(pid_t ancestor) {
    auto children = children_by_parent();
    std::vector<pid_t> found = std::move(children[ancestor]);
    for (size_t next = 0; next < found.size(); ++next) {
        if (auto below = children.extract(found[next])) {
            found.insert(found.end(), below.mapped().begin(), below.mapped().end());
        }
    }
    return found;
}

bool started_as_one_of_several_ranks() {
    const std::optional<RankAndSize> place = rank_and_size_from(Launchers::of_mpi);
    // PALS may not tell the size.
    if (place ? place->size < 2 : !number_in_variable("PALS_RANKID")) return false;
    // The variables alone prove nothing: a shell under `srun --pty` has them too.
    const std::string parent = small_text_file("/proc/" + std::to_string(getppid()) + "/comm");
    constexpr std::array launchers{"mpirun",     "mpiexec",    "orte",  "prte", "hydra_pmi_proxy",
                                   "slurmstepd", "flux-shell", "palsd", "jsm"};
    return std::ranges::any_of(launchers, [&](const char* name) { return parent.starts_with(name); });
}

}  // namespace lockstep
