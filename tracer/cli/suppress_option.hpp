#pragma once

#include <string>
#include <vector>

#include "analysis/suppression.hpp"
#include "cli/command.hpp"

namespace lockstep::cli {

// --suppress, for every subcommand that shows findings.
struct SuppressOption {
    std::vector<std::string> files;

    void declare(Arguments& arguments);
    // The rules of these files and of the standing ones. Throws Error.
    [[nodiscard]] Suppressions read() const;
    // What LOCKSTEP_SUPPRESS must be for another program to hide the same findings. Throws Error.
    [[nodiscard]] std::string as_variable() const;
};

}  // namespace lockstep::cli
