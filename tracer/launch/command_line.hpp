#pragma once

#include <string>
#include <vector>

// Reads what the user asked to run: a command, the scripts that it names, and its environment.
namespace lockstep {

// The words as a shell would read them back.
[[nodiscard]] std::string command_text(const std::vector<std::string>& command);

// The user's own program, script or Python module, behind any launchers and interpreters. It is a guess, since
// launchers' options are not known; the first word if there is no better one.
[[nodiscard]] std::string main_program(const std::vector<std::string>& command);

// Whether something before that program starts ranks, as mpirun and torchrun do.
[[nodiscard]] bool has_launcher(const std::vector<std::string>& command);

// Whether the word names a Python interpreter, such as "/usr/bin/python3.11".
[[nodiscard]] bool is_python(const std::string& word);

// The text of a script or a parameter file; nothing for a binary, a pipe or a large file.
[[nodiscard]] std::string small_text_file(const std::string& path);

// An environment variable's value. An empty one counts as unset.
[[nodiscard]] std::string inherited(const std::string& name, const std::string& fallback = "");

[[nodiscard]] std::string base_name(const std::string& path);

}  // namespace lockstep
