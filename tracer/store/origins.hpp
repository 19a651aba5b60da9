#pragma once

#include <optional>
#include <string>
#include <unordered_map>

namespace lockstep::store {

// Whose code a frame runs.
struct Origin {
    // The frames of the first of these kinds that a stack has are the user's.
    enum class Kind : uint8_t {
        user,
        user_without_lines,  // not installed, but there is nothing to show of it either
        python_package,
        native_library,  // an installed program too
        framework,       // PyTorch or Heat, which count only on a thread of their own
        runtime,         // C's, C++'s or Python's
        binding,         // what turns a call into the recorded one
        tracer,
    };

    Kind kind = Kind::user;
    std::string library;        // the package or the library's file; for a header, the folder that it is included from
    bool has_entries = false;   // its functions' names mean something to the user
    bool repeats_call = false;  // called by the user, it only names the operation again
};

// Tells the user's code from what is installed, by the names of files and by what lies beside them on this machine.
class Origins {
public:
    [[nodiscard]] Origin of_script(const std::string& file);
    // `file` is the source's, and empty without debug information.
    [[nodiscard]] Origin of_native(const std::string& module, const std::string& file);

private:
    [[nodiscard]] bool exists(const std::string& path);
    [[nodiscard]] bool is_installed(const std::string& path);
    [[nodiscard]] std::optional<std::string> within_packages(const std::string& file);

    std::unordered_map<std::string, bool> existing_;
};

}  // namespace lockstep::store
