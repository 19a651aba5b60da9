#include "launch/command_line.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <span>
#include <sstream>
#include <string_view>

#include "launch/own_files.hpp"
#include "model/text.hpp"

namespace lockstep {
namespace {

constexpr std::string_view launchers[] = {"mpirun",     "mpiexec", "orterun", "prterun",  "srun",
                                          "aprun",      "jsrun",   "ibrun",   "torchrun", "deepspeed",
                                          "accelerate", "flux",    "blaunch", "lrun",     "pbsdsh"};
constexpr std::string_view wrappers[] = {"env",     "sh",      "bash",     "time",     "timeout", "nice",
                                         "nohup",   "gdb",     "valgrind", "uv",       "conda",   "stdbuf",
                                         "taskset", "numactl", "nsenter",  "apptainer"};

// Also Debian's "mpirun.mpich".
bool is_among(std::span<const std::string_view> names, const std::string& word) {
    const std::string name = base_name(word);
    return std::ranges::count(names, name.substr(0, name.find('.'))) > 0;
}

bool is_wrapper(const std::string& word) {
    return is_python(word) || is_among(launchers, word) || is_among(wrappers, word);
}

bool is_script(const std::string& word) {
    return (word.ends_with(".py") || word.ends_with(".sh")) && access(word.c_str(), R_OK) == 0;
}

}  // namespace

std::string command_text(const std::vector<std::string>& command) {
    std::string text;
    for (const std::string& word : command) text += (text.empty() ? "" : " ") + shell_quoted(word);
    return text;
}

std::string main_program(const std::vector<std::string>& command) {
    for (size_t index = 0; index < command.size(); ++index) {
        const std::string& word = command[index];
        const bool is_module = index >= 2 && command[index - 1] == "-m" && is_python(command[index - 2]);
        if (is_module && word != "mpi4py" && !word.starts_with("torch.distributed")) return word;
        if (is_script(word) || (!is_wrapper(word) && find_program(word))) return word;
    }
    return command.empty() ? "" : command.front();
}

bool has_launcher(const std::vector<std::string>& command) {
    const auto program = std::ranges::find(command, main_program(command));
    return std::any_of(command.begin(), program, [](const std::string& word) {
        return is_among(launchers, word) || word.starts_with("torch.distributed.");
    });
}

bool is_python(const std::string& word) {
    const std::string name = base_name(word);
    return name.starts_with("python") && name.find_first_not_of("0123456789.t", 6) == std::string::npos;
}

std::string small_text_file(const std::string& path) {
    struct stat status {};
    if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_size > 1 << 20) return {};
    std::ostringstream contents;
    contents << std::ifstream{path}.rdbuf();
    std::string text = std::move(contents).str();
    return text.find('\0') == std::string::npos ? text : "";
}

std::string inherited(const std::string& name, const std::string& fallback) {
    const char* value = std::getenv(name.c_str());
    return value != nullptr && *value != '\0' ? value : fallback;
}

std::string base_name(const std::string& path) { return path.substr(path.rfind('/') + 1); }

}  // namespace lockstep
