#include "cli/suppress_option.hpp"

#include <filesystem>

#include "interface/variables.hpp"
#include "launch/command_line.hpp"
#include "launch/suppression_files.hpp"
#include "model/error.hpp"

namespace lockstep::cli {

void SuppressOption::declare(Arguments& arguments) {
    arguments.option("--suppress", files, "FILE", "Hide the findings that this file names; may be repeated");
}

Suppressions SuppressOption::read() const {
    std::vector<std::string> all = standing_suppression_files();
    all.insert(all.end(), files.begin(), files.end());
    return Suppressions{all};
}

std::string SuppressOption::as_variable() const {
    std::ignore = read();
    std::string value = inherited(variable::suppress);
    for (const std::string& file : files) {
        const std::string path = std::filesystem::absolute(file);
        if (path.find(':') != std::string::npos)
            throw Error{path + " has a colon in it, so it cannot be passed on in " + variable::suppress};
        value += (value.empty() ? "" : ":") + path;
    }
    return value;
}

}  // namespace lockstep::cli
