#include "launch/own_files.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>

#include "model/error.hpp"

namespace lockstep {
namespace {

// The folder above the one that holds the running program.
std::string find_prefix() {
    std::array<char, PATH_MAX> target{};
    if (readlink("/proc/self/exe", target.data(), target.size() - 1) <= 0) {
        throw Error{"cannot tell where Lockstep is installed, because /proc is not mounted"};
    }
    std::string path = target.data();
    for (int level = 0; level < 2; ++level) path.resize(std::min(path.rfind('/'), path.size()));
    return path;
}

bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

bool is_program(const std::string& path) {
    struct stat status {};
    return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) && access(path.c_str(), X_OK) == 0;
}

}  // namespace

std::string own_path(std::string_view relative) {
    static const std::string prefix = find_prefix();
    return fmt::format("{}/{}", prefix, relative);
}

std::string own_file(std::string_view relative) {
    std::string path = own_path(relative);
    if (!exists(path)) throw Error{fmt::format("{} is missing; build or install Lockstep again", path)};
    return path;
}

std::string own_python_folder() {
    std::string installed = own_path("lib/lockstep/python");
    return exists(installed) ? installed : own_path("python");
}

std::optional<std::string> find_program(const std::string& name) {
    if (name.find('/') != std::string::npos) return is_program(name) ? std::optional{name} : std::nullopt;
    const char* variable = std::getenv("PATH");
    const std::string_view folders = variable != nullptr ? variable : "/usr/bin:/bin";
    for (size_t start = 0; start <= folders.size();) {
        const size_t end = std::min(folders.find(':', start), folders.size());
        std::string path = fmt::format("{}/{}", end == start ? "." : folders.substr(start, end - start), name);
        if (is_program(path)) return path;
        start = end + 1;
    }
    return std::nullopt;
}

}  // namespace lockstep
