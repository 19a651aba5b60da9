#include "launch/nccl_profiler.hpp"

#include <dlfcn.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cstddef>
#include <fstream>
#include <set>
#include <sstream>
#include <vector>

#include "launch/command_line.hpp"
#include "launch/elf_file.hpp"

namespace lockstep {
namespace {

// The environment comes first, and then NCCL's configuration files.
std::string nccl_setting(const std::string& name) {
    if (std::string value = inherited(name); !value.empty()) return value;
    const std::string own_file = inherited("NCCL_CONF_FILE", inherited("HOME") + "/.nccl.conf");
    for (const std::string& path : {own_file, std::string{"/etc/nccl.conf"}}) {
        std::istringstream lines{small_text_file(path)};
        for (std::string line; std::getline(lines, line);) {
            if (line.starts_with(name + "=")) return line.substr(name.size() + 1);
        }
    }
    return "";
}

// Where the loader looks for a library, in order. Nothing is loaded, since that would run it.
std::vector<std::string> places_of_library(const std::string& name) {
    if (name.find('/') != std::string::npos) return {name};
    std::vector<std::string> places;
    void* const program = dlopen(nullptr, RTLD_LAZY);
    if (Dl_serinfo sizes{}; dlinfo(program, RTLD_DI_SERINFOSIZE, &sizes) == 0) {
        std::vector<Dl_serinfo> room(sizes.dls_size / sizeof(Dl_serinfo) + 1, sizes);
        const Dl_serpath* const folders = room[0].dls_serpath;
        if (dlinfo(program, RTLD_DI_SERINFO, room.data()) != 0) sizes.dls_cnt = 0;
        for (unsigned index = 0; index < sizes.dls_cnt; ++index)
            places.push_back(fmt::format("{}/{}", folders[index].dls_name, name));
    }
    // The cache ends with its libraries' paths, each closed by a zero.
    std::ifstream cache{"/etc/ld.so.cache", std::ios::binary};
    for (std::string path; std::getline(cache, path, '\0');) {
        if (path.starts_with('/') && path.ends_with("/" + name)) places.push_back(path);
    }
    return places;
}

std::optional<std::string> find_library(const std::string& name) {
    for (const std::string& path : places_of_library(name)) {
        if (access(path.c_str(), R_OK) == 0) return path;
    }
    return std::nullopt;
}

// NCCL's last resort.
std::optional<std::string> network_plugin_with_profiler() {
    std::set<std::string> symbols;
    for (int version = 1; version <= 9; ++version) symbols.insert(fmt::format("ncclProfiler_v{}", version));
    const std::string setting = nccl_setting("NCCL_NET_PLUGIN");
    std::istringstream names{setting.empty() ? "libnccl-net.so" : setting};
    for (std::string name; std::getline(names, name, ',');) {
        std::optional<std::string> path = find_library(name);
        if (!path) path = find_library(fmt::format("libnccl-net-{}.so", name));
        if (path && !read_elf(*path, symbols).value_or(ElfFile{}).defined.empty()) return path;
    }
    return std::nullopt;
}

}  // namespace

std::optional<std::string> other_nccl_profiler() {
    const std::string chosen = nccl_setting(nccl_profiler_variable);
    if (chosen == preloaded_nccl_profiler) return std::nullopt;
    if (!chosen.empty()) return fmt::format("{}={}", nccl_profiler_variable, chosen);
    if (std::optional<std::string> path = find_library("libnccl-profiler.so")) return path;
    return network_plugin_with_profiler();
}

}  // namespace lockstep
