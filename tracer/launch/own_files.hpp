#pragma once

#include <optional>
#include <string>
#include <string_view>

// Lockstep finds its files from where the running program lies, so a build folder or an installation can be moved.
namespace lockstep {

// The absolute path of "bin/lockstep-viewer" or "lib/liblockstep.so", whether or not it exists.
[[nodiscard]] std::string own_path(std::string_view relative);
// The same, but throws Error if it does not exist.
[[nodiscard]] std::string own_file(std::string_view relative);
// The folder that holds the Python package and its start-up hook, for PYTHONPATH.
[[nodiscard]] std::string own_python_folder();

// Where a shell would find a program.
[[nodiscard]] std::optional<std::string> find_program(const std::string& name);

}  // namespace lockstep
