#include "launch/mpi_installation.hpp"

#include <filesystem>

#include "launch/command_line.hpp"
#include "launch/own_files.hpp"

namespace lockstep {

std::optional<std::string> library_of_launcher(const std::string& launcher, const MpiAbi& abi) {
    std::error_code error;
    const std::filesystem::path program = std::filesystem::canonical(find_program(launcher).value_or(launcher), error);
    const std::filesystem::path prefix = program.parent_path().parent_path();
    // A system folder holds launchers of all kinds, and LD_PRELOAD cannot name a path with these characters.
    if (error || prefix == "/" || prefix == "/usr" || prefix.string().find_first_of(" :") != std::string::npos)
        return std::nullopt;
    for (const char* folder : {"lib", "lib64", "lib/release"}) {
        const std::filesystem::path library = prefix / folder / abi.library;
        if (std::filesystem::exists(library, error)) return library;
    }
    return std::nullopt;
}

void preload_library_of_launcher(const std::string& launcher, const MpiAbi& abi, EnvironmentChanges& of_ranks) {
    const std::optional<std::string> library = library_of_launcher(launcher, abi);
    if (!library) return;
    std::optional<std::string>& preloads = of_ranks["LD_PRELOAD"];
    const std::string earlier = preloads.value_or(inherited("LD_PRELOAD"));
    preloads = earlier.empty() ? *library : earlier + ":" + *library;
}

}  // namespace lockstep
