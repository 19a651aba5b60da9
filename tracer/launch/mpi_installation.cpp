#include "launch/mpi_installation.hpp"

#include <filesystem>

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

}  // namespace lockstep
